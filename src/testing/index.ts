export { checkReader, type ReaderCheck } from "./check-reader.ts";
export { checkWriter, type WriterCheck } from "./check-writer.ts";
export { ConformanceError, type CheckOptions } from "./suite.ts";
