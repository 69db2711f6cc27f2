#!/usr/bin/env node
import { flushOutput, ignoreClosedOutput } from "./output.ts";
import { runProgram } from "./program.ts";

ignoreClosedOutput();
const code = await runProgram(process.argv.slice(2));
await flushOutput();
// A job may leave a pool, a timer or a server open, and a scheduler is waiting for the exit code.
process.exit(code);
