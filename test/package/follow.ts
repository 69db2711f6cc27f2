import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { BLOCKS, captures, like } from "./blocks.ts";
import { shellProject } from "./shell.ts";

/** The lines of a diff as they stand before or after it. */
const sideOf = (diff: string, otherSide: "+" | "-") =>
  diff
    .split("\n")
    .filter((line) => !line.startsWith(otherSide))
    .map((line) => line.slice(1))
    .join("\n");

/**
 * Follows a page in an empty project, as its reader would, with `url` as the reader's database.
 *
 * A block that starts with a file's name in a comment is saved as that file, or as a `diff` changes it. An `sh` block
 * is run, and must exit 0 or as its comment says. A `text` block must be in the output of the commands before it.
 */
export function follow(page: string, url: string) {
  const project = shellProject();
  const blocks = BLOCKS.filter((block) => block.page === page);
  let exported = "";
  let output = "";

  /** Takes the next block, which must hold these words, and leaves it to the caller. */
  function take(words = "") {
    const block = blocks.shift();
    if (!block?.code.includes(words)) throw new Error(`The next block of ${page} must have "${words}".`);
    return block;
  }

  /** Commands as the reader types them, in a shell that has the variables of earlier blocks. */
  function typed(code: string) {
    const lastExecution = captures(output, /execution (\d+)/g).at(-1);
    const own = code
      .replace("export BATCHWRIGHT_DB=postgres://USER@HOST/DATABASE", `export BATCHWRIGHT_DB='${url}'`)
      .replace("postgres://USER@HOST/DATABASE", url)
      .replace(/\bID\b/, lastExecution ?? "ID");
    const script = exported + own;
    exported += captures(own, /^(export .*\n)/gm).join("");
    return script;
  }

  async function run(code: string) {
    const [status = "0"] = captures(code, /# exits (\d+)\n$/g);
    // The comment speaks of the last command alone. All before it must succeed.
    const script = typed(code).replace(/# exits (\d+)\n$/, `&& exit 1 || [ $? = ${status} ]`);
    output = await project.sh(script);
  }

  function save(language: string, code: string) {
    const [heading = "", name = ""] = /^ ?(?:\/\/|#) (\S+)\n/.exec(code) ?? [];
    expect(name, `This block of ${page} names no file:\n${code}`).not.toBe("");
    if (language !== "diff") return project.write(name, code);
    const diff = code.slice(heading.length);
    const around = readFileSync(project.path(name), "utf8").split(sideOf(diff, "+"));
    expect(around, `This must fit ${name} in one place:\n${diff}`).toHaveLength(2);
    project.write(name, around.join(sideOf(diff, "-")));
  }

  async function next() {
    const { language, code } = take();
    if (language === "sh") await run(code);
    else if (language === "text") expect(output).toMatch(like(code));
    else save(language, code);
  }

  /** Follows the page up to the block with these words, or without any to its end. */
  async function upTo(words?: string) {
    while (words === undefined ? blocks.length > 0 : !blocks[0]?.code.includes(words)) await next();
  }

  /** Follows the page until it has started a server. */
  async function upToServer() {
    await upTo("batchwright serve");
    return project.serve(typed(take().code));
  }

  return { ...project, take, next, upTo, upToServer };
}
