// The tests that take long, or that need a large program.
module.exports = {
  ...require('./jest.config'),
  roots: ['<rootDir>/test/slow', '<rootDir>/test/nightly'],
  testPathIgnorePatterns: [],
  maxWorkers: 3,
  testTimeout: 300_000,
};
