import { execFileSync } from "node:child_process";

const PACKAGES = { xmllint: "libxml2-utils", soffice: "libreoffice-calc" };

/** What an independent reader prints. A check fails without it, and says how to get it. */
export function run(program, ...args) {
  try {
    return execFileSync(program, args, { encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 28, timeout: 120_000 });
  } catch (error) {
    if (error.code !== "ENOENT") throw error;
    throw new Error(`This check needs ${program}. On Debian: apt-get install ${PACKAGES[program]}`, { cause: error });
  }
}
