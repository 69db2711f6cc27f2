// What lets dist/ go through an application's bundler as it is.
import { readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, resolve } from "node:path";

const packageOf = (id) => /^(@[^/]+\/)?[^/]+/.exec(id)?.[0];

/** The source files that load whenever one of `entries` does. */
function loadedWith(entries) {
  const files = new Set(entries.map((entry) => resolve(entry)));
  for (const file of files) {
    const imports = readFileSync(file, "utf8").matchAll(/^(?:import|export) (?!type )[^;(]*?"(\.[^"]+\.ts)";/gm);
    for (const [, specifier] of imports) files.add(resolve(dirname(file), specifier));
  }
  return files;
}

/**
 * Turns each import of a package in `names` into a call of `requireInstalled`, since a bundler fails on an optional peer
 * that is missing. One that an entry point cannot load without stays an import, and so is the application's own copy.
 */
export function installedPackages(names, entries) {
  const PREFIX = "\0installed:";
  const eager = loadedWith(entries);
  return {
    name: "installed-packages",
    resolveId: {
      filter: { id: /^[\w@]/ },
      handler(id, importer, { kind }) {
        if (!names.includes(packageOf(id)) || importer.includes("node_modules")) return null;
        return kind === "import-statement" && eager.has(importer) ? false : `${PREFIX}${id}.cjs`;
      },
    },
    load: {
      filter: { id: new RegExp(`^${PREFIX}`) },
      handler(id) {
        const [loader, name] = [resolve("src/runtime/installed.ts"), id.slice(PREFIX.length, -".cjs".length)];
        return `module.exports = require(${JSON.stringify(loader)}).requireInstalled(${JSON.stringify(name)});`;
      },
    },
  };
}

/**
 * To import one of Node's own modules is to read all its exports, and so to load what they stand for: Web Crypto, file
 * watchers, the argument parser. Each import stays one line, so the source map holds. And a library's `require` must
 * also work in a CommonJS bundle, which has no `import.meta`.
 */
export const plainBuiltins = {
  name: "plain-builtins",
  renderChunk: (code) => ({
    code: code
      .replaceAll(/^import (.*) from "(.*)";$/gm, (line, bindings, id) =>
        isBuiltin(id) ? declared(bindings, id) : line,
      )
      .replaceAll(/(createRequire[$\d]*\(import\.meta\.url)\)/g, "$1 ?? __filename)"),
    map: null,
  }),
};

function declared(bindings, id) {
  const patterns = bindings
    .replace("* as ", "")
    .replaceAll(" as ", ": ")
    .match(/\{.*\}|[\w$]+/g);
  return `const ${patterns.map((pattern) => `${pattern} = globalThis.process.getBuiltinModule("${id}")`).join(", ")};`;
}
