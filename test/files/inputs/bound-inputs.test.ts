import { appendFileSync, mkdirSync, readFileSync, renameSync, rmSync, utimesSync } from "node:fs";
import { command, decider, flow, goTo, job, jobStep, partitioned, proceed, split, step, tasklet } from "batchwright";
import { checkFile, csvReader, csvWriter, eachFile, field, moveStep, sortStep, total } from "batchwright/files";
import { describe, expect, test } from "vitest";
import { insertItems, numbers, range } from "../../support/batch.ts";
import { onEachDatabase } from "../../support/databases.ts";
import { testProject } from "../../support/processes.ts";
import { testSteps } from "../steps/run-steps.ts";

const fields = { n: field.integer() };
const csv = (...lines) => `n\n${lines.join("\n")}\n`;

async function setUp(files, dialect?) {
  const steps = await testSteps(files, dialect);
  const reader = (name, options?) => csvReader(steps.path(name), { fields, ...options });
  const load = (name, from, onItem: (n) => unknown = () => {}) =>
    step(name, { chunkSize: 2 })
      .read(typeof from === "string" ? reader(from) : from)
      .process(({ n }) => (onItem(n), n))
      .write(insertItems);
  /** As a careful sender does. */
  const deliver = (name, content) => (
    steps.write("upload", content),
    renameSync(steps.path("upload"), steps.path(name))
  );
  const archive = (from) => moveStep("archive", { from: steps.path(from), to: steps.path("archive/") });
  return { ...steps, reader, load, deliver, archive };
}

/** A step that fails the first `times` that it runs. */
function failing(name = "report", times = 1) {
  return tasklet(name, () => {
    if (times-- > 0) throw new Error("Not now.");
  });
}

function refusing(bad) {
  return (n) => {
    if (n === bad) throw new Error("Not this one.");
  };
}

onEachDatabase("two steps that read one file", (dialect) => {
  test("are refused a second version of it, however its path is spelt, and go on with the first", async () => {
    const { load, failure, run, deliver, items, path } = await setUp({ "in.csv": csv(1, 2) }, dialect);
    const steps = [load("debit", "in.csv"), failing(), load("credit", csvReader(`${path("x")}/../in.csv`, { fields }))];
    mkdirSync(path("x"));
    await failure(...steps);
    deliver("in.csv", csv(3, 4));
    expect(await failure(...steps)).toMatch(/in\.csv has changed since step "debit" read it\. Put back/);
    deliver("in.csv", csv(1, 2));
    await run(...steps);
    expect(await items()).toEqual([1, 1, 2, 2]);
  });
});

describe("a file that is replaced", () => {
  test("is refused after a sort or a nested job has read it", async () => {
    for (const readFirst of [
      ({ reader }) => sortStep("first", { from: reader("in.csv"), by: [{ number: "n" }], to() {} }),
      ({ load }) => jobStep("nested", job("inner", { steps: [load("first", "in.csv")] })),
    ]) {
      const box = await setUp({ "in.csv": csv(1) });
      const sender = tasklet("meanwhile", () => box.deliver("in.csv", csv(2)));
      expect(await box.failure(readFirst(box), sender, box.load("second", "in.csv"))).toContain('since step "first');
    }
  });

  test("fails the job if two branches have each had a version of their own", async () => {
    const { load, failure, deliver, reader } = await setUp({ "in.csv": csv(1) });
    let [replaced, opened] = [] as (() => void)[];
    const isReplaced = new Promise<void>((resolve) => (replaced = resolve));
    const isOpened = new Promise<void>((resolve) => (opened = resolve));
    const left = step("left")
      .read(reader("in.csv"))
      .process(async (row) => (deliver("in.csv", csv(2)), replaced(), await isOpened, row))
      .write(() => {});
    const right = [tasklet("wait", () => isReplaced), load("right", "in.csv", () => opened())];
    expect(await failure(split("both", [[left], right]))).toMatch(/have read two versions of .*in\.csv/);
  });

  test.each([
    ["some of it", 3, /"debit" and "credit" have read two versions of .*in\.csv/],
    ["nothing", 1, undefined],
  ])("after a step that the flow went past had committed %s", async (_, bad, refusal) => {
    const { reader, load, failure, run, deliver } = await setUp({ "in.csv": csv(1, 2, 3) });
    const debit = step("debit", { chunkSize: 2, on: { FAILED: [proceed()] } })
      .read(reader("in.csv"))
      .process(({ n }) => (refusing(bad)(n), n))
      .write(insertItems);
    const steps = [debit, tasklet("meanwhile", () => deliver("in.csv", csv(4, 5, 6))), load("credit", "in.csv")];
    if (refusal) expect(await failure(...steps)).toMatch(refusal);
    else expect((await run(...steps)).status).toBe("COMPLETED");
  });

  test("is refused to a partition in a thread", { tags: "slow" }, async () => {
    const { cli, write } = testProject({
      "in/a.csv": csv(1),
      "job.js": `
        import { job, partitioned, step, tasklet } from "batchwright";
        import { csvReader, eachFile } from "batchwright/files";
        const load = (name) => partitioned(name, {
          by: eachFile("in/*.csv"), workers: { threads: 1 }, step: ({ path }) => step(name + "s").read(csvReader(path)).write(() => {}) });
        const gate = tasklet("gate", () => { if (process.env.FAIL) throw new Error("Not now."); });
        export default job("job", { steps: [load("debit"), gate, load("credit")] });`,
    });
    await cli("run job.js", { env: { FAIL: "1" } });
    write("in/a.csv", csv(2));
    expect((await cli("run job.js")).stderr).toContain('a.csv has changed since step "debit" read it');
  });
});

describe("a check", () => {
  const trailer = { prefix: "T", fields: { sum: field.integer() }, totals: { sum: total.sum("n") } };

  test.each([
    ["by itself", (check) => check],
    ["in a flow", (check) => flow("checks", [check])],
    ["in a partition", (check) => partitioned("checks", { by: () => ({ only: 1 }), step: () => check })],
  ])("%s runs again on a mended file, before any more is posted", async (_, around) => {
    const { reader, load, failure, run, write, items } = await setUp({ "in.csv": csv(1, 2, 3, 4, "T,10") });
    const checked = reader("in.csv", { trailer });
    const steps = [around(checkFile("check", checked)), load("post", checked, refusing(3))];
    await failure(...steps);
    write("in.csv", csv(1, 2, 1000, 4, "T,10"));
    expect(await failure(...steps)).toMatch(/sum is 10 in the trailer and 1007/);
    expect(await items()).toEqual([1, 2]);
    write("in.csv", csv(1, 2, 5, 4, "T,12"));
    await run(...steps);
    expect(await items()).toEqual([1, 2, 4, 5]);
  });

  test("in a nested job that has completed runs again in the way that the refusal names", async () => {
    const { reader, load, failure, run, write, items } = await setUp({ "in.csv": csv(1, 2, 3) });
    const checks = job("checks", { steps: [checkFile("check", reader("in.csv"))] });
    const steps = (options?) => [jobStep("nested", checks, options), load("post", "in.csv", refusing(3))];
    await failure(...steps());
    write("in.csv", csv(1, 2, 4));
    expect(await failure(...steps())).toContain("give its jobStep `allowStartIfComplete`");
    await run(...steps({ allowStartIfComplete: true }));
    expect(await items()).toEqual([1, 2, 4]);
  });

  test("leaves the next delivery alone once its own file is posted", async () => {
    const { reader, load, archive, failure, run, deliver, read, names } = await setUp({ "in.csv": csv(1) });
    const steps = [checkFile("check", reader("in.csv")), load("post", "in.csv"), failing(), archive("in.csv")];
    await failure(...steps);
    deliver("in.csv", csv("bad"));
    await run(...steps);
    expect([names(), read("in.csv")]).toEqual([["in.csv"], csv("bad")]);
  });

  test("still holds for a file that a FAILED branch has set aside, and that is put back mended", async () => {
    const { reader, failure, write, items, archive, names } = await setUp({ "in.csv": csv(1, 2, 3, "T,6") });
    const checked = reader("in.csv", { trailer });
    const post = step("post", { chunkSize: 1, on: { FAILED: [archive("in.csv")] } })
      .read(checked)
      .process(({ n }) => (refusing(2)(n), n))
      .write(insertItems);
    await failure(checkFile("check", checked), post);
    expect(names()).toEqual(["archive", "archive/in.csv"]);
    write("in.csv", csv(1, 9, 3, "T,6"));
    expect(await failure(checkFile("check", checked), post)).toContain('Step "check"');
    expect(await items()).toEqual([1]);
  });
});

describe("a file that is written to while it is read", () => {
  test.each(["a.csv", "*.csv"])("does not commit a last line that was cut short, as %s", async (name) => {
    const { load, failure, run, path, items } = await setUp({ "a.csv": "n\n1\n2\n3\n4\n5", "b.csv": "n\n" });
    const grow = (n) => n === 5 && appendFileSync(path("a.csv"), "6\n7\n");
    expect(await failure(load("post", name, grow))).toMatch(/a\.csv had 11 bytes .* still writing/);
    await run(load("post", name));
    expect(await items()).toEqual([1, 2, 3, 4, 7, 56]);
  });

  test("commits nothing of the new content, even with the old size and time", async () => {
    const { load, reader, failure, write, path, items } = await setUp({ "in.csv": csv(...range(100, 199)) });
    utimesSync(path("in.csv"), 1e9, 1e9);
    const overwrite = (n) =>
      n === 104 && (write("in.csv", csv(...range(200, 299))), utimesSync(path("in.csv"), 1e9, 1e9));
    expect(await failure(load("post", reader("in.csv", { bufferSize: 8 }), overwrite))).toContain("still writing");
    expect(await items()).toEqual(range(100, 103));
  });

  test("is not mistaken for one that is touched, or that has lost its name to the next", async () => {
    const { load, run, deliver, path, items } = await setUp({ "in.csv": csv(...range(1, 6)) });
    const meanwhile = { 1: () => utimesSync(path("in.csv"), 1e9, 1e9), 3: () => deliver("in.csv", csv(9)) };
    await run(load("post", "in.csv", (n) => meanwhile[n]?.()));
    expect(await items()).toEqual(range(1, 6));
  });
});

describe("a move", () => {
  test("of a glob takes the files that were read, and later readers of the glob keep to those too", async () => {
    const files = { "a.csv": csv(1), "b.csv": csv(2) };
    const { load, archive, run, deliver, names, items, path, reader } = await setUp(files);
    const credit = partitioned("credits", {
      by: eachFile(path("*.csv")),
      step: (file) => load("credit", csvReader(file.path, { fields })),
    });
    await run(
      checkFile("check", reader("*.csv")),
      tasklet("one arrives", () => deliver("c.csv", csv(3))),
      load("debit", "*.csv"),
      credit,
      step("one is replaced")
        .read(numbers(1))
        .write(() => deliver("b.csv", csv(4))),
      archive("*.csv"),
    );
    expect([await items(), names()]).toEqual([
      [1, 1, 2, 2],
      ["archive", "archive/a.csv", "b.csv", "c.csv"],
    ]);
  });

  test("of a glob takes the files that an earlier execution of the reader had finished", async () => {
    const { load, archive, run, failure, names } = await setUp({ "a.csv": csv(1, 2, 3), "b.csv": csv(4, 5, 6) });
    await failure(load("post", "*.csv", refusing(6)));
    await run(load("post", "*.csv"), archive("*.csv"));
    expect(names()).toEqual(["archive", "archive/a.csv", "archive/b.csv"]);
  });

  test("refuses a file that has grown since it was read, unless that had only its header", async () => {
    const { load, archive, run, failure, write, names } = await setUp({ "a.csv": csv(1), "b.csv": "n\n" });
    const grow = tasklet("meanwhile", () => ["a.csv", "b.csv"].forEach((name) => write(name, csv(1, 2))));
    const steps = [load("post", "*.csv"), grow, archive("*.csv")];
    expect(await failure(...steps)).toMatch(/a\.csv has grown from 4 to 6 bytes since step "post" read it/);
    write("a.csv", csv(1));
    await run(...steps);
    expect(names()).toEqual(["archive", "archive/a.csv", "b.csv"]);
  });

  test("does not take the next delivery after an earlier move has taken the file", async () => {
    const { load, archive, run, deliver, path, names } = await setUp({ "in.csv": csv(1) });
    const next = tasklet("meanwhile", () => deliver("in.csv", csv(2)));
    await run(
      load("post", "in.csv"),
      archive("in.csv"),
      next,
      moveStep("aside", { from: path("in.csv"), to: path("x/") }),
    );
    expect(names()).toEqual(["archive", "archive/in.csv", "in.csv"]);
  });

  test("of many small files, like their load, does not commit for each", async () => {
    const files = Object.fromEntries(range(1, 60).map((n) => [`${n}.csv`, csv(n)]));
    const { reader, archive, run, names } = await setUp(files);
    const { steps } = await run(
      step("post")
        .read(reader("*.csv"))
        .write(() => {}),
      archive("*.csv"),
    );
    expect([steps.map(({ commits }) => commits), names("archive").length]).toEqual([[1, 2], 60]);
  });
});

describe("a step that makes a file from an input", () => {
  async function decrypting(content) {
    const box = await setUp({ "in.enc": content });
    const [reads, makes] = [box.path("in.enc"), box.path("plain.csv")];
    let runs = 0;
    const decrypt = tasklet("decrypt", () => (runs++, box.write("plain.csv", readFileSync(reads))), { reads, makes });
    return { ...box, decrypt, reads, makes, runs: () => runs };
  }

  test("runs again when its input has been mended, and so does the check of its product", async () => {
    const { reads, makes, reader, load, archive, failure, run, deliver, items, read } = await decrypting(csv(1, 2, 3));
    const copy = "fs.copyFileSync(process.argv[1], process.argv[2])";
    const decrypt = command("decrypt", [process.execPath, "-e", copy, reads, makes], { reads, makes });
    const check = checkFile("check", reader("plain.csv"));
    const steps = [decrypt, check, load("post", "plain.csv", refusing(3)), archive("in.enc")];
    await failure(...steps);
    deliver("in.enc", csv(1, 2, 4));
    const { steps: ran } = await run(...steps);
    expect(ran.map(({ name }) => name)).toEqual(["decrypt", "check", "post", "archive"]);
    expect([await items(), read("archive/in.enc")]).toEqual([[1, 2, 4], csv(1, 2, 4)]);
  });

  test("runs again when its product is gone, and only on the input that has been posted", async () => {
    const { decrypt, makes, load, failure, run, deliver, items } = await decrypting(csv(1));
    const steps = [decrypt, load("debit", "plain.csv"), failing(), load("credit", "plain.csv")];
    await failure(...steps);
    rmSync(makes);
    deliver("in.enc", csv(2));
    expect(await failure(...steps)).toMatch(/in\.enc has changed since step "decrypt" read it/);
    deliver("in.enc", csv(1));
    await run(...steps);
    expect(await items()).toEqual([1, 1]);
  });

  test("does not run again for the next delivery, or for a product that a later step has cleaned up", async () => {
    const { decrypt, makes, load, archive, failure, run, deliver, names, runs } = await decrypting(csv(1));
    const cleanUp = tasklet("clean up", () => rmSync(makes));
    const steps = [decrypt, load("post", "plain.csv"), failing(), cleanUp, failing("mail"), archive("in.enc")];
    await failure(...steps);
    deliver("in.enc", csv(2));
    await failure(...steps);
    await run(...steps);
    expect([runs(), names()]).toEqual([1, ["in.enc"]]);
  });

  test("fails if its input changes meanwhile, or if it does not make the file", async () => {
    const { reads, makes, failure, write } = await decrypting(csv(1));
    const decrypt = (work) => tasklet("decrypt", work, { reads, makes });
    expect(await failure(decrypt(() => write("in.enc", csv(1, 2))))).toContain('changed while step "decrypt" read it');
    expect(await failure(decrypt(() => {}))).toMatch(/has not made the file .*plain\.csv/);
  });
});

describe("the instance's own changes are no sender's", () => {
  test("where a writer or a declaring tasklet rewrites a file between its readers", async () => {
    const { reader, load, archive, run, path, write, items, read } = await setUp({ "in.csv": csv(1) });
    const rewrite = step("rewrite")
      .read(reader("in.csv"))
      .process(({ n }) => ({ n: n + 1 }))
      .write(csvWriter(path("in.csv"), { overwrite: true }));
    const edit = tasklet("edit", () => write("in.csv", csv(3)), { reads: path("in.csv"), makes: path("in.csv") });
    await run(load("a", "in.csv"), rewrite, load("b", "in.csv"), edit, load("c", "in.csv"), archive("*.csv"));
    expect([await items(), read("archive/in.csv")]).toEqual([[1, 2, 3], csv(3)]);
  });

  test.each(["in.csv", "*.csv"])("where a tasklet declares %s only after the instance was refused", async (name) => {
    const { load, archive, run, failure, path, write, items, read } = await setUp({ "in.csv": csv(1) });
    let edits = 0;
    const edit = (options?) => flow("edits", [tasklet("edit", () => write("in.csv", csv(2 + edits++)), options)]);
    const steps = (options?) => [load("a", name), edit(options), load("b", name), archive(name)];
    expect(await failure(...steps())).toContain("name it in that step's `makes`");
    await run(...steps({ makes: path(name) }));
    expect([await items(), read("archive/in.csv")]).toEqual([[1, 2], csv(2)]);
  });

  test.each([true, false])("where a move finds that it changed during a command, which did it (%s)", async (isOwn) => {
    const { load, archive, run, failure, path, names } = await setUp({ "in.csv": csv(1) });
    const line = [process.execPath, "-e", "fs.writeFileSync(process.argv[1], 'edited')", path("in.csv")] as const;
    const steps = (options?) => [load("post", "in.csv"), command("edit", line, options), archive("in.csv")];
    expect(await failure(...steps())).toContain('step "edit" was running then');
    await run(...steps(isOwn ? { makes: path("in.csv") } : {}));
    expect(names()).toEqual(isOwn ? ["archive", "archive/in.csv"] : ["in.csv"]);
  });

  test("but a late declaration does not excuse a change after the tasklet", async () => {
    const { load, failure, path, write, deliver } = await setUp({});
    const fetch = (options?) => tasklet("fetch", () => write("in.csv", csv(1)), options);
    const rest = [load("a", "in.csv"), tasklet("meanwhile", () => deliver("in.csv", csv(2))), load("b", "in.csv")];
    await failure(fetch(), ...rest);
    expect(await failure(fetch({ makes: path("in.csv") }), ...rest)).toContain('since step "a" read it');
  });

  test("where a declaring tasklet has swapped the files of a glob", async () => {
    const { load, run, path, write, items } = await setUp({ "a.csv": csv(1) });
    const swap = tasklet("swap", () => (rmSync(path("a.csv")), write("b.csv", csv(2))), { makes: path("*.csv") });
    await run(load("first", "*.csv"), swap, load("second", "*.csv"));
    expect(await items()).toEqual([1, 2]);
  });

  test("where a move has emptied a glob for the next files", async () => {
    const { load, archive, run, write, items } = await setUp({ "a.csv": csv(1) });
    const fetch = tasklet("fetch", () => write("b.csv", csv(2)));
    await run(load("first", "*.csv"), archive("*.csv"), fetch, load("second", "*.csv"));
    expect(await items()).toEqual([1, 2]);
  });

  test("where a loop rewrites a file in each round, across a restart too", async () => {
    const { reader, load, run, failure, write, items } = await setUp({});
    const page = ({ jobContext }) => jobContext.get("page") ?? 0;
    const fetch = tasklet("fetch", (scope) => {
      scope.jobContext.set("page", page(scope) + 1);
      write("page.csv", csv(page(scope)));
    });
    const more = decider("more", (scope) => (page(scope) < 3 ? "YES" : "NO"), { on: { YES: [goTo("fetch")], NO: [] } });
    const first = [fetch, checkFile("check", reader("page.csv")), load("debit", "page.csv")];
    await failure(...first, load("credit", "page.csv", refusing(2)), more);
    await run(...first, load("credit", "page.csv"), more);
    expect(await items()).toEqual([1, 1, 2, 2, 3, 3]);
  });

  test("where a step that starts again on each restart reads a file that no other does", async () => {
    const { reader, run, failure, write, items } = await setUp({ "rates.csv": csv(1) });
    const rates = step("rates", { allowStartIfComplete: true })
      .read(reader("rates.csv"))
      .process(({ n }) => n)
      .write(insertItems);
    const steps = [rates, failing()];
    await failure(...steps);
    write("rates.csv", csv(2));
    await run(...steps);
    expect(await items()).toEqual([1, 2]);
  });
});
