export { assertChanges, assertVerdict, type ExpectedChange } from './assertions.ts'
export type { TestCall, TestCaller, TestVerdict } from './caller.ts'
export type { TestEngineOptions } from './config.ts'
export { createTestEngine, type TestEngine } from './engine.ts'
