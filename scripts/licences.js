import { readdirSync, readFileSync } from "node:fs";

/** The name, version and licence of each package to which one of these files belongs. */
export function licences(files) {
  const folders = files.flatMap(
    (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path.replaceAll("\\", "/"))?.[0] ?? [],
  );
  return [...new Set(folders)].map(notice).sort().join("\n\n");
}

function notice(folder) {
  const read = (file) => readFileSync(`${folder}/${file}`, "utf8");
  const { name, version } = JSON.parse(read("package.json"));
  return `${name} ${version}\n\n${read(readdirSync(folder).find((file) => /^licen[cs]e/i.test(file))).trim()}\n`;
}
