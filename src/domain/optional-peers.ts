import { BatchError } from "./errors.ts";

/** Loads a module that imports `packages`, which are optional peers. `purpose` is, for example, "Reading XML". */
export async function withPeers<Module>(
  purpose: string,
  packages: string,
  load: () => Promise<Module>,
): Promise<Module> {
  try {
    return await load();
  } catch (cause) {
    if (!(cause instanceof Error && "code" in cause && String(cause.code).endsWith("MODULE_NOT_FOUND"))) throw cause;
    const message = `${purpose} needs a library that is not installed. Run: npm install ${packages}`;
    throw new BatchError("MISSING_DEPENDENCY", message, { cause });
  }
}
