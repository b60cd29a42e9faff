import js from '@eslint/js';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import jest from 'eslint-plugin-jest';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';
import { noImportCircles } from './scripts/no-import-circles.mjs';

/** A layer may import only from those before it. */
const layers = ['workflows', 'client', 'activities', 'workers', 'cli'];
/** The same holds for the folders of `activities/`. */
const activityLayers =
  'support sandbox workspaces tools briefing mcp model forges policy pod turn pipeline job admission batches tickets vcr'
    .split(' ')
    .map((folder) => `activities/${folder}`);
const zonesOf = (order) => order.slice(0, -1).map((target, index) => ({ target, from: order.slice(index + 1) }));
const source = layers.map((layer) => `${layer}/**/*.ts`);

export default defineConfig(
  { ignores: ['dist', 'coverage', '**/node_modules'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ['**/*.ts'], extends: [ts.configs.recommended] },
  {
    files: source,
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { project: './tsconfig.json', tsconfigRootDir: import.meta.dirname } },
    plugins: { 'import-x': importX, local: { rules: { 'no-import-circles': noImportCircles } } },
    settings: {
      'import-x/resolver-next': [
        createNodeResolver({ extensions: ['.ts', '.js'], extensionAlias: { '.js': ['.ts', '.js'] } }),
      ],
    },
    rules: {
      'max-lines': ['error', 300],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
      'local/no-import-circles': 'error',
      'import-x/no-restricted-paths': ['error', { zones: [layers, activityLayers].flatMap(zonesOf) }],
    },
  },
  {
    files: ['workflows/**'],
    rules: {
      'no-restricted-imports': [
        'error',
        {
          patterns: [{ regex: '^(?!\\.|@temporalio/(workflow|common)$)', message: 'Workflow code runs in a sandbox.' }],
        },
      ],
    },
  },
  {
    files: ['client/**'],
    rules: { 'no-restricted-imports': ['error', '@temporalio/worker', '@temporalio/testing'] },
  },
  {
    files: ['test/**/*.ts'],
    extends: [jest.configs['flat/recommended']],
    rules: {
      'jest/expect-expect': ['error', { assertFunctionNames: ['expect', 'fc.assert'] }],
      // A script may ask for its run before the test has it.
      'prefer-const': ['error', { ignoreReadBeforeAssign: true }],
    },
  },
);
