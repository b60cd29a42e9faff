module.exports = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  // The other two suites, in jest.slow.config.js.
  testPathIgnorePatterns: ['<rootDir>/test/(slow|nightly)/'],
  transform: { '\\.[jt]s$': ['@swc/jest', { jsc: { target: 'es2022' } }] },
  // unbash is published as an ES module only, which jest cannot require.
  transformIgnorePatterns: ['/node_modules/(?!unbash/)', '<rootDir>/dist/'],
  globalSetup: '<rootDir>/test/support/global-setup.ts',
  globalTeardown: '<rootDir>/test/support/global-teardown.ts',
  modulePathIgnorePatterns: ['<rootDir>/examples', '<rootDir>/bench'],
  testSequencer: '<rootDir>/test/support/sequencer.js',
  maxWorkers: 3,
  // Each file that starts a worker leaves async hooks behind, which slow every later file in that process.
  workerIdleMemoryLimit: '100MB',
  testTimeout: 90_000,
};
