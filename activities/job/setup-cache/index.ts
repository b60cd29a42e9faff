export { SetupCache, type SetupPlaces } from './cache';
export { setupFingerprint } from './key';
