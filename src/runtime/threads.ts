import { join } from "node:path";
import { ownPackage } from "./own-package.ts";

/** Where the build has put `NAME-thread.ts`, the module at which a worker thread starts. */
export function threadModule(name: string): string {
  return join(ownPackage().chunks, `${name}-thread.js`);
}
