// The thread in which TypeScript is compiled, for typescript-loader.ts.
import { SourceMap, type SourceMapPayload } from "node:module";
import { workerData, type MessagePort } from "node:worker_threads";
import type * as Swc from "@swc/wasm";
import type * as Jiti from "jiti";
import { requireInstalled } from "../runtime/installed.ts";
import type { ClassOptions } from "./tsconfig.ts";

export interface CompilerData {
  readonly classes: ClassOptions;
  readonly port: MessagePort;
  /** Set to 1 when an answer has been posted. */
  readonly done: Int32Array;
}

const { classes, port, done } = workerData as CompilerData;

port.on("message", (options: Jiti.TransformOptions) => {
  try {
    const { createJiti } = requireInstalled("jiti") as typeof Jiti;
    const jiti = createJiti(options.filename ?? "", { fsCache: false });
    port.postMessage(jiti.transform(dependsOnTsconfig(options) ? withClassesLowered(options) : options));
  } catch (error) {
    port.postMessage(new Error(String(error)));
  }
  Atomics.store(done, 0, 1);
  Atomics.notify(done, 0);
});

/** jiti knows only standard class fields. Every file with a decorator, or with fields of the older kind, passes this test. */
function dependsOnTsconfig({ ts, source }: Jiti.TransformOptions): boolean {
  return ts === true && /\bclass\b/.test(source) && (!classes.useDefineForClassFields || /(?<!["'\w])@/.test(source));
}

/** Has SWC compile decorators, their metadata and class fields as tsc would. */
function withClassesLowered(options: Jiti.TransformOptions): Jiti.TransformOptions {
  const { unreadable, ...transform } = classes;
  const { source, filename } = options;
  if (unreadable !== undefined && /^\s*@/m.test(source)) {
    throw new Error(`The decorators in ${filename} depend on tsconfig.json, which cannot be read: ${unreadable}`);
  }
  const { code, map = "" } = (requireInstalled("@swc/wasm") as typeof Swc).transformSync(source, {
    filename,
    swcrc: false,
    sourceMaps: true,
    isModule: "unknown",
    // This kind leaves imports as they are, and also takes `import x = require("x")`.
    module: { type: "nodenext" },
    jsc: {
      // The library's declarations end at ES2020, which would compile private fields away.
      target: "es2023" as Swc.JscTarget,
      parser: { syntax: "typescript", decorators: true },
      transform: { ...transform, ...(!transform.legacyDecorator && { decoratorVersion: "2023-11" }) },
    },
  });
  const plugins = [restoringLines(new SourceMap(JSON.parse(map) as SourceMapPayload))];
  return { ...options, source: code, babel: { comments: false, plugins } };
}

type Position = { line: number; column: number };
type Node = { readonly loc?: { start: Position; end: Position } };
type Babel = { readonly types: { traverseFast(node: Node, visit: (node: Node) => void): void } };

/** A Babel plugin. jiti prints each node on the line that it names, so a stack trace then has the lines of the source. */
function restoringLines(map: SourceMap): (babel: Babel) => object {
  const original = ({ line, column }: Position): Position => {
    const entry = map.findEntry(line - 1, column);
    return { line: "originalLine" in entry ? entry.originalLine + 1 : 1, column };
  };
  return ({ types }) => ({
    pre: ({ ast }: { ast: Node }) =>
      types.traverseFast(ast, ({ loc }) => {
        if (loc) loc.end = loc.start = original(loc.start);
      }),
  });
}
