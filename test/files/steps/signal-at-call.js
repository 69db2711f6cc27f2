// Preloaded into a job's process, which then sends itself SIGNAL just before its AT_CALLth change to a file, or each
// call of that name. The calls are counted and otherwise left alone. The repository's own files are written by native
// code, and do not count.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

let left = Number(process.env.AT_CALL);

function count(owner, name, isChange = () => true) {
  const original = owner[name];
  owner[name] = (...args) => {
    if (isChange(...args) && (--left === 0 || name === process.env.AT_CALL)) {
      fs.writeSync(2, `Sending ${process.env.SIGNAL} before ${name}.\n`);
      process.kill(process.pid, process.env.SIGNAL);
    }
    return original(...args);
  };
}

for (const name of ["write", "writeSync"]) count(fs, name, (fd) => fd > 2);
count(fs, "fdatasync");
for (const name of ["open", "mkdir", "link", "copyFile", "utimes", "rename", "rm"]) count(fs.promises, name);
syncBuiltinESMExports();
