// Bundles each entry point, because loading a hundred small modules would double the time a job takes to start.
import { execSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { build } from "esbuild";

const { exports, bin } = JSON.parse(readFileSync("package.json", "utf8"));
const built = [...Object.values(exports).flatMap((entry) => entry.default ?? []), ...Object.values(bin)];

rmSync("dist", { recursive: true, force: true });
await build({
  entryPoints: [
    ...built.map((path) => path.replace(/dist\/(.*)\.js$/, "src/$1.ts")),
    { in: "src/database/sqlite/bulk-thread.ts", out: "chunks/bulk-thread" },
  ],
  outdir: "dist",
  outbase: "src",
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  packages: "external",
  platform: "node",
  format: "esm",
  target: "node20.19",
  sourcemap: true,
  logLevel: "warning",
});
execSync("tsc --noEmit false --noCheck --emitDeclarationOnly --rootDir src --outDir dist", {
  stdio: "inherit",
});
