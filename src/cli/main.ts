#!/usr/bin/env node
import { cleanUps } from "../runtime/clean-ups.ts";
import { exitDelays } from "../runtime/exit-delay.ts";
import { EXIT } from "./exit-codes.ts";
import { catchOutputErrors, flushOutput } from "./output.ts";
import { runProgram } from "./program.ts";

const LOOSE_WORK_GRACE_MS = 1000;

catchOutputErrors();
const code = await runProgram(process.argv.slice(2));
// Work that a job has left running may still come to a statement, which must then be recorded as late.
const wasLate = await exitDelays(code === 0 ? LOOSE_WORK_GRACE_MS : 0);
await cleanUps();
const isWhole = await flushOutput();
// A job may leave a pool, a timer or a server open, and a scheduler is waiting for the exit code.
process.exit(wasLate || !isWhole ? code || EXIT.failed : code);
