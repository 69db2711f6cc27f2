import { readFileSync } from "node:fs";
import { parseEnv } from "node:util";
import { messageOf } from "../errors/errors.ts";
import { UsageError } from "./exit-codes.ts";

/** Loads files as Node's own `--env-file` does: a later file overrides an earlier one, and the environment both. */
export function envFileLoader(): (file: string) => void {
  let given: NodeJS.ProcessEnv | undefined;
  return (file) => {
    given ??= { ...process.env };
    try {
      Object.assign(process.env, parseEnv(readFileSync(file, "utf8")), given);
    } catch (error) {
      throw new UsageError(`Cannot read the --env-file ${file}: ${messageOf(error)}`);
    }
  };
}
