module.exports = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  transform: { '\\.[jt]s$': ['@swc/jest', { jsc: { target: 'es2022' } }] },
  // unbash is published as an ES module only, which jest cannot require.
  transformIgnorePatterns: ['/node_modules/(?!unbash/)', '<rootDir>/dist/'],
  globalSetup: '<rootDir>/test/support/global-setup.ts',
  globalTeardown: '<rootDir>/test/support/global-teardown.ts',
  modulePathIgnorePatterns: ['<rootDir>/examples', '<rootDir>/bench'],
  maxWorkers: 3,
  testTimeout: 90_000,
};
