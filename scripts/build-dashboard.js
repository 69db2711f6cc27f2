// Bundles the dashboard with its libraries, so that the page loads nothing from outside.
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const OUT = "dist/dashboard";
// Dagre's bundle has graphlib inside it, where esbuild does not see it as an input.
const PREBUNDLED = ["@dagrejs/graphlib"];

export async function buildDashboard() {
  const { metafile } = await build({
    entryPoints: [{ in: "dashboard/main.tsx", out: "app" }, "dashboard/index.html", "dashboard/icon.svg"],
    loader: { ".html": "copy", ".svg": "copy" },
    outdir: OUT,
    bundle: true,
    minify: true,
    format: "iife",
    target: ["chrome123", "firefox128", "safari17.5"],
    banner: { js: "/*! The licences of the libraries in this file are in LICENSES.txt. */" },
    legalComments: "none",
    metafile: true,
    logLevel: "warning",
  });
  const bundled = Object.keys(metafile.inputs).flatMap(
    (path) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? [],
  );
  writeFileSync(`${OUT}/LICENSES.txt`, [...new Set([...bundled, ...PREBUNDLED])].sort().map(notice).join("\n\n"));
}

function notice(name) {
  const read = (file) => readFileSync(`node_modules/${name}/${file}`, "utf8");
  return `${name} ${JSON.parse(read("package.json")).version}\n\n${read("LICENSE").trim()}\n`;
}
