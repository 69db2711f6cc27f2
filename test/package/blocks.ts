import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { globSync } from "tinyglobby";
import { PACKAGE_ROOT } from "../support/processes.ts";

export const read = (path: string) => readFileSync(join(PACKAGE_ROOT, path), "utf8");
export const find = (...patterns: string[]) => globSync(patterns, { cwd: PACKAGE_ROOT, ignore: "**/node_modules/**" });
export const captures = (text: string, pattern: RegExp) =>
  [...text.matchAll(pattern)].map(([, capture = ""]) => capture);

export const ENTRY_POINTS = find("src/index.ts", "src/*/index.ts").map((path) =>
  dirname(path).replace("src", "batchwright"),
);

export const PAGES = find("*.md", "docs/**/*.md", "examples/**/*.md");

/** The pages that guides.test.ts follows from start to end. */
export const GUIDES = find("docs/tutorial.md", "docs/guide-*.md");

/** A fenced block, also one in a list or a quotation. */
export const FENCED = /^[ >]*(`{3,}|~{3,})(.*)\n([^]*?)^[ >]*\1$/gm;

export const BLOCKS = PAGES.flatMap((page) =>
  [...read(page).matchAll(FENCED)].map(([, , language = "", code = ""]) => ({ page, language, code })),
);

/** The one block of a page that holds these words. */
export function blockWith(page: string, words: string) {
  const [block, ...others] = BLOCKS.filter((each) => each.page === page && each.code.includes(words));
  if (!block || others.length > 0) throw new Error(`${page} must have exactly one block with "${words}".`);
  return block;
}

const VARYING = [
  /\d{4}-\d\d-\d\dT[\d:.]+Z/, // a time
  /\b[\d.]+m?s\b/, // a duration
  /[\d,.]+\/s/, // a rate
  /process \d+ on \S+/,
];

/** Matches the output that a block shows, whatever its times, processes and spacing. An ellipsis stands for anything. */
export function like(shown: string) {
  const parts = shown.trim().split(new RegExp(`(${VARYING.map(({ source }) => source).join("|")})`));
  const literal = (text: string) =>
    text
      .replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")
      .replace(/\s+/g, "\\s*")
      .replaceAll("…", "[^]*?");
  const varying = (text: string) => VARYING.find((pattern) => pattern.test(text))?.source;
  return new RegExp(parts.map((part, index) => (index % 2 ? varying(part) : literal(part))).join(""));
}
