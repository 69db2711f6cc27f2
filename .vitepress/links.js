import { cpSync, existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { globSync } from "tinyglobby";

const isExternal = (link) => /^[a-z]+:/.test(link);
const linkedSources = new Set();

/** A markdown-it plugin. It points each link to a file that is no page, such as an example's job, at a copy as text. */
export function linkSources(markdown) {
  markdown.core.ruler.push("link-sources", ({ tokens, env }) => {
    for (const token of tokens.flatMap(({ children }) => children ?? [])) {
      const link = token.attrGet("href");
      if (!link || isExternal(link) || /^#|\.md(#|$)/.test(link)) continue;
      linkedSources.add(join(dirname(env.relativePath), link));
      token.attrSet("href", `${link}.txt`);
    }
  });
}

export function copyLinkedSources(site) {
  for (const source of linkedSources) if (existsSync(source)) cpSync(source, join(site, `${source}.txt`));
}

/** Throws unless each link of the built site leads to a file, and to a heading, that is there. */
export function checkLinks(site) {
  const pages = new Map(
    globSync("**/*.html", { cwd: site }).map((page) => [`/${page}`, readFileSync(join(site, page), "utf8")]),
  );
  const leadsSomewhere = (page, link) => {
    const { pathname, hash } = new URL(link, `file://${page}`);
    const target = decodeURIComponent(pathname).replace(/\/$/, "/index.html");
    if (!hash) return existsSync(join(site, target));
    return pages.get(target)?.includes(` id="${decodeURIComponent(hash.slice(1))}"`);
  };
  const broken = [...pages].flatMap(([page, html]) =>
    [...html.matchAll(/<a [^>]*?href="([^"]*)"/g)]
      .filter(([, link]) => !isExternal(link) && !leadsSomewhere(page, link))
      .map(([, link]) => `${page}: ${link}`),
  );
  if (broken.length > 0) throw new Error(`These links are broken:\n${broken.join("\n")}`);
}
