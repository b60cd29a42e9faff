module.exports = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  // The other two suites, in jest.slow.config.js.
  testPathIgnorePatterns: ['<rootDir>/test/(slow|nightly)/'],
  transform: { '\\.[jt]s$': ['@swc/jest', { jsc: { target: 'es2022' } }] },
  // These are published as ES modules only, which jest cannot require.
  transformIgnorePatterns: ['/node_modules/(?!unbash/|@exodus/bytes/)', '<rootDir>/dist/'],
  testEnvironment: '<rootDir>/test/support/jest/environment.js',
  runtime: '<rootDir>/test/support/jest/runtime.js',
  globalSetup: '<rootDir>/test/support/jest/global-setup.ts',
  globalTeardown: '<rootDir>/test/support/jest/global-teardown.ts',
  modulePathIgnorePatterns: ['<rootDir>/examples', '<rootDir>/bench'],
  testSequencer: '<rootDir>/test/support/jest/sequencer.js',
  // More than there are cores, since tests also wait for heartbeats and timeouts.
  maxWorkers: 4,
  // A process that has grown is replaced, since each program that it starts costs more the larger it is.
  workerIdleMemoryLimit: '600MB',
  testTimeout: 90_000,
};
