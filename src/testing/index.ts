export { checkReader, type ReaderCheck } from "./check-reader.ts";
export { checkStore, type StoreCheck } from "./check-store.ts";
export { checkWriter, type WriterCheck } from "./check-writer.ts";
export { crashTest, CrashTestError, type Crash, type CrashTestOptions } from "./crash-test.ts";
export { sandbox, type Sandbox, type SandboxOptions, type StepTestOptions, type TestedStep } from "./sandbox.ts";
export { testScope, type ScopeOptions, type TestScope } from "./test-scope.ts";
export { ConformanceError, type CheckOptions } from "./suite.ts";
