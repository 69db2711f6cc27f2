// Installs the dependencies if they are missing or out of date, and builds if need be. So a fresh clone needs only Node.
import { execSync } from "node:child_process";
import { statSync } from "node:fs";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const isInstalled = modified("node_modules/.package-lock.json") >= modified("package-lock.json");

// Installing ends with the build, which is the package's `prepare` script.
execSync(isInstalled ? "node scripts/build.js --if-stale" : "npm ci --include=dev", { stdio: "inherit" });
