import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../support/processes.ts";
import { captures, ENTRY_POINTS, FENCED, find, PAGES, read } from "./blocks.ts";

const proseOf = (page: string) => read(page).replace(FENCED, "");

const reference = read("docs/reference.md");
const sectionOf = (title: string) => reference.split(/^## /m).find((section) => section.startsWith(`${title}\n`)) ?? "";

test.each(ENTRY_POINTS)("the reference lists what %s exports, and nothing else", async (entryPoint) => {
  const exported = Object.entries<{ prototype?: unknown }>(await import(entryPoint));
  const errors = exported.filter(([, value]) => value.prototype instanceof Error).map(([name]) => name);
  const others = exported.map(([name]) => name).filter((name) => !errors.includes(name));

  expect(captures(sectionOf(entryPoint), /^\| \[`(\w+)`\]/gm).sort()).toEqual(others.sort());
  expect(errors.filter((name) => !sectionOf("Errors").includes(`\`${name}\``))).toEqual([]);
});

test("the reference lists each error code", () => {
  const codes = find("src/**/*.ts").flatMap((file) =>
    captures(read(file), /(?:new BatchError|super)\(\s*"([A-Z_]+)"/g),
  );

  expect(codes).toContain("JOB_FAILED");
  expect(codes.filter((code) => !sectionOf("Errors").includes(`\`${code}\``))).toEqual([]);
});

test("no code block is only indented, where the checks of blocks would miss it", () => {
  expect(PAGES.filter((page) => /\n\n( {4}|\t)/.test(proseOf(page)))).toEqual([]);
});

/** As GitHub makes them from headings. */
function anchorsOf(page: string) {
  return captures(proseOf(page), /^#+ (.*)$/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, "")
      .replaceAll(" ", "-"),
  );
}

function leadsSomewhere(page: string, link: string) {
  const [path, anchor] = link.split("#");
  const target = path ? join(dirname(page), path) : page;
  return existsSync(join(PACKAGE_ROOT, target)) && (anchor === undefined || anchorsOf(target).includes(anchor));
}

test("each relative link in the manual leads to a file and a heading that are there", () => {
  const links = PAGES.flatMap((page) =>
    captures(proseOf(page).replace(/`[^`\n]*`/g, ""), /\]\((?![a-z]+:)([^)\s]+)/g).map((link) => ({ page, link })),
  );

  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(({ page, link }) => !leadsSomewhere(page, link))).toEqual([]);
});
