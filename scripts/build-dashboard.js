// Bundles the dashboard with its libraries, so that the page loads nothing from outside.
import { writeFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";
import { licences } from "./licences.js";

// Dagre's bundle has graphlib inside it, where esbuild does not see it as an input.
const PREBUNDLED = ["node_modules/@dagrejs/graphlib/"];

/** Writes the module that src/ imports as #dashboard. */
export async function buildDashboard() {
  const { metafile, outputFiles } = await build({
    entryPoints: [{ in: "dashboard/main.tsx", out: "app" }, "dashboard/index.html", "dashboard/icon.svg"],
    loader: { ".html": "copy", ".svg": "copy" },
    outdir: "dist",
    write: false,
    bundle: true,
    minify: true,
    format: "iife",
    target: ["chrome123", "firefox128", "safari17.5"],
    banner: { js: "/*! The licences of the libraries in this file are in LICENSES.txt. */" },
    legalComments: "none",
    metafile: true,
    logLevel: "warning",
  });
  const files = [
    ...outputFiles.map(({ path, text }) => [`/${basename(path)}`, text]),
    ["/LICENSES.txt", licences([...Object.keys(metafile.inputs), ...PREBUNDLED])],
  ];
  writeFileSync("dist/dashboard.js", `export const files = new Map(${JSON.stringify(files)});\n`);
}
