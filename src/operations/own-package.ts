import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** The copy of Batchwright that is running. */
export function ownPackage(): { readonly version: string; readonly command: string; readonly dashboard: string } {
  const require = createRequire(import.meta.url);
  const manifest = require.resolve("batchwright/package.json");
  const { version, bin } = require(manifest) as { version: string; bin: { batchwright: string } };
  const root = dirname(manifest);
  return { version, command: join(root, bin.batchwright), dashboard: join(root, "dist/dashboard") };
}
