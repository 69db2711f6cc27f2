import { readFileSync } from "node:fs";
import { range } from "../support/batch.ts";

/** The files of a project with the jobs of `attempt-jobs.js`. */
export const ATTEMPT_FILES = {
  "jobs.js": readFileSync(new URL("attempt-jobs.js", import.meta.url), "utf8"),
  "numbers.csv": `n\n${range(1000, 2999).join("\n")}\n`,
};
