// Preloaded into server-everything, which would listen on every interface and on a fixed port.
const { Server } = require('node:net');

const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, Number(process.env.PORT ?? 0), '127.0.0.1', () => {
    console.log(`http://127.0.0.1:${this.address().port}`);
  });
};
