// Starts a command, and ends it once it has printed PATTERN. Usage: until-ready.js PATTERN PROGRAM [ARGUMENT…]
import { spawn } from "node:child_process";

const [pattern, program, ...args] = process.argv.slice(2);
const child = spawn(program, args);
process.exitCode = 1;
for (const stream of [child.stdout, child.stderr]) {
  stream.on("data", (said) => {
    if (!String(said).includes(pattern)) return;
    process.exitCode = 0;
    child.kill();
  });
}
