#!/usr/bin/env node
import { exitDelays } from "../runtime/exit-delay.ts";
import { EXIT } from "./exit-codes.ts";
import { flushOutput, ignoreClosedOutput } from "./output.ts";
import { runProgram } from "./program.ts";

ignoreClosedOutput();
const code = await runProgram(process.argv.slice(2));
// A statement that came after its job had ended is still being recorded.
const wasLate = await exitDelays();
await flushOutput();
// A job may leave a pool, a timer or a server open, and a scheduler is waiting for the exit code.
process.exit(wasLate ? code || EXIT.failed : code);
