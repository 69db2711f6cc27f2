// Builds the README and the pages that it leads to into a site. They stay plain Markdown, and render as on GitHub.
import { readFileSync } from "node:fs";
import { defineConfig } from "vitepress";
import { checkLinks, copyLinkedSources, linkSources } from "./links.js";

const read = (page) => readFileSync(page, "utf8");

/** The README's table of the manual, with each page under its own title. */
function sidebar() {
  const rows = [
    ...read("README.md")
      .split("## Manual")[1]
      .matchAll(/^\| (.*?) +\|(.*\]\(.*)\|$/gm),
  ];
  return rows.map(([, topic, links]) => ({
    text: topic,
    collapsed: false,
    items: [...links.matchAll(/\]\((.*?)\)/g)].map(([, page]) => ({
      text: /^# (.*)/.exec(read(page))[1],
      link: `/${page}`,
    })),
  }));
}

const githubSlug = (heading) =>
  heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N}_ -]/gu, "")
    .replaceAll(" ", "-");

export default defineConfig({
  title: "Batchwright",
  description: JSON.parse(read("package.json")).description,
  srcExclude: ["bench/**", "test/fixtures/**", "test/projects/**"],
  rewrites: { "README.md": "index.md" },
  // VitePress's own check sees neither headings nor source files. checkLinks takes its place.
  ignoreDeadLinks: true,
  markdown: {
    html: false,
    languageAlias: { crontab: "shellscript" },
    languages: ["shellscript"],
    attrs: { disable: true },
    anchor: { slugify: githubSlug },
    config: (markdown) => markdown.use(linkSources),
  },
  themeConfig: { search: { provider: "local" }, sidebar: sidebar(), outline: [2, 3] },
  // The search index is one large chunk, which is loaded when the search is opened.
  vite: { build: { chunkSizeWarningLimit: 2000 } },
  buildEnd({ outDir }) {
    copyLinkedSources(outDir);
    checkLinks(outDir);
  },
});
