// Serves 200 MB from memory, with TLS and without, and tells its parent the two ports.
const { randomBytes } = require('node:crypto');
const { once } = require('node:events');
const { readFileSync } = require('node:fs');
const http = require('node:http');
const https = require('node:https');

const [key, cert] = process.argv.slice(2).map((path) => readFileSync(path));
const piece = randomBytes(1e6);

async function serve(request, response) {
  response.setHeader('content-length', 200 * piece.length);
  for (let sent = 0; sent < 200; sent++) if (!response.write(piece)) await once(response, 'drain');
  response.end();
}

async function portOf(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

(async () =>
  process.send({
    https: await portOf(https.createServer({ key, cert }, serve)),
    http: await portOf(http.createServer(serve)),
  }))();
