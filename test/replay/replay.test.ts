import { readdirSync, readFileSync } from "node:fs";
import {
  compositeWriter,
  idempotencyKey,
  iterableReader,
  job,
  jobStep,
  lateBound,
  partitioned,
  rejectReader,
  step,
  tasklet,
  ValidationError,
} from "batchwright";
import { csvReader, csvWriter, field, fileParts, moveStep } from "batchwright/files";
import { purge } from "batchwright/operations";
import { database, tableReader, tableWriter, watermark } from "batchwright/sql";
import { describe, expect, it } from "vitest";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { replayBatch } from "./support.ts";

const skip = { limit: 9 };
const fields = { n: field.integer() };
const named = { n: field.integer(), name: field.text() };

onEachDatabase("a replay", (dialect) => {
  it("is undone with its instance: its partitions' rows in a business database, and its file", async () => {
    const { launcher, operator, file, path, replay, corrected } = await replayBatch(dialect);
    const business = await testDatabase(dialect);
    await business.query("create table posted (n integer primary key)");
    const reader = csvReader(file("in.csv", "n\n1\nx\n3\nxx\n"), { fields });
    const parts = fileParts(reader, { parts: 2 });
    const options = { skip, database: database(business.url) };
    const load = job("load", {
      undoable: "1d",
      steps: [
        partitioned("all", {
          by: parts,
          step: (part) => step("load", options).read(parts.reader(part)).write(tableWriter("posted")),
        }),
        step("copy", { skip })
          .read(reader)
          .write(csvWriter(path("out.csv"))),
      ],
    });
    const state = async () => [await business.column("select n from posted order by n"), readdirSync(path(""))];
    await launcher.run(load);
    await replay(load, { alone: true, ...(await corrected((text) => String(2 * text.length))) });
    expect(await state()).toEqual([
      [1, 2, 3, 4],
      ["in.csv", "out.csv", "out.replay-2.csv"],
    ]);

    await expect(operator.undo(load, 2)).rejects.toThrow("it is a replay, and is undone with execution 1");
    await (
      await operator.undo(load, 1)
    ).completion;
    expect(await state()).toEqual([[], ["in.csv"]]);
    await expect(replay(load)).rejects.toThrow("execution 1 is ABANDONED");
  });

  it("does not put an old record in the place of a later run's, unless told to or that run is undone", async () => {
    const { launcher, operator, query, column, file, replay } = await replayBatch(dialect);
    await query("create table prices (n integer primary key, price integer)");
    const load = job("load", {
      undoable: "1d",
      steps: ({ file: path }) => [
        step("load", { skip })
          .read(csvReader(String(path), { fields: { n: field.integer(), price: field.integer() } }))
          .write(compositeWriter([lateBound(() => tableWriter("prices", { mode: "upsert" }))])),
      ],
    });
    const correct = (id: number, alone = false) => replay(load, { alone, rejects: [{ id, text: `${id},10` }] });
    await launcher.run(load, { file: file("monday.csv", "n,price\n1,x\n2,x\n3,x\n4,x\n") });
    await correct(1);
    await correct(2);
    const { id } = await launcher.run(load, { file: file("tuesday.csv", "n,price\n3,20\n") });
    await expect(correct(3)).rejects.toThrow(`has run again since, last as execution ${id}`);
    await correct(4, true);
    expect(await column("select price from prices order by n")).toEqual([10, 10, 20, 10]);

    await (
      await operator.undo(load, id)
    ).completion;
    await correct(3);
    expect(await column("select price from prices order by n")).toEqual([10, 10, 10, 10]);
  });

  it("refuses a corrected file whose lines have been sorted, copied or deleted", async () => {
    const { launcher, file, post, posted, replay, states } = await replayBatch(dialect);
    const text = (lines: string) => `n,name\n${lines.replaceAll(" ", "\n")}\n`;
    const reader = csvReader(file("in.csv", text("x,cy y,bo z,al")), { fields: named });
    const load = job("load", { steps: [step("load", { skip }).read(reader).write(post)] });
    const from = (lines: string) => replay(load, { from: file("fixed.csv", text(lines)) });
    await launcher.run(load);

    await expect(from("3,al 2,bo 1,cy")).rejects.toThrow("reject 1 (line 2 of its source) is more like reject 3");
    await expect(from("1,cy 1,cy 3,al")).rejects.toThrow("is more like reject 1");
    await expect(from("2,bo 3,al ")).rejects.toThrow("is more like reject 2");
    await expect(from("1,di 2,ed 3,al")).rejects.toThrow("keeps nothing that tells it from the one in the place of");
    await from("1,cy y,bo z,al");
    // With a line less, the first export has the size of a second one.
    await expect(from("1,cy 3,al")).rejects.toThrow("is more like reject 1");
    await from("2,bo 3,al");
    expect([posted.length, await states()]).toEqual([3, Array(3).fill("resolved")]);
  });

  it.each(["the repository's", "a business"])(
    "posts each reject once in %s database, however many ask at once",
    async (where) => {
      const batch = await replayBatch(dialect);
      const { launcher, file, replay, rejects, states, repository, explorer } = batch;
      const target = where === "a business" ? await testDatabase(dialect) : batch;
      await target.query("create table posted (n integer check (n < 100))");
      let isFixed = false;
      const load = job("load", {
        steps: [
          step("load", {
            skip: { limit: 4 },
            chunkSize: 2,
            ...(target !== batch && { database: database(target.url) }),
          })
            .read(csvReader(file("in.csv", "n\n1\nx\n3\n400\ny\n"), { fields }))
            .process((item) => {
              if (item.n === 3 && !isFixed) throw new ValidationError("No such account.");
              return item;
            })
            .write(tableWriter("posted")),
        ],
      });
      const posted = () => target.column("select n from posted order by n");
      await launcher.run(load);
      const before = await rejects();
      const [x = 0, , large = 0, y = 0] = before.map(({ id }) => id);

      isFixed = true;
      const request = { rejects: before.map(({ id }) => ({ id, text: { [x]: "2", [y]: "500" }[id] })) };
      const outcomes = await Promise.allSettled([1, 2, 3].map(() => replay(load, request)));
      expect(outcomes.map(({ status }) => status)).toContain("fulfilled");
      expect([await posted(), await states()]).toEqual([
        [1, 2, 3],
        ["resolved", "resolved", "failed", "failed"],
      ]);
      expect(await rejects()).toMatchObject(before);
      expect((await rejects())[3]?.replay).toMatchObject({
        corrected: "500",
        error: expect.stringMatching(/check|constraint/i),
      });

      await replay(load, {
        rejects: [
          { id: x, text: "9" },
          { id: large, text: "4" },
          { id: y, text: "5\n6" },
        ],
      });
      await expect(replay(load)).rejects.toMatchObject({ code: "ALREADY_COMPLETE" });
      await expect(launcher.run(load)).rejects.toMatchObject({ code: "ALREADY_COMPLETE", execution: { id: 1 } });
      expect(await posted()).toEqual([1, 2, 3, 4, 5, 6]);

      await purge(repository, { olderThan: "0s" });
      expect((await explorer.instances()).items).toEqual([]);
      expect(
        await batch.column("select replay_number from BATCH_REPLAY union all select 0 from BATCH_REPLAY_RECORD"),
      ).toEqual([]);
    },
  );
});

describe("a replay", () => {
  it("tells corrected records apart by words that each shares with another, and one by being the only one", async () => {
    const { launcher, file, post, replay, states } = await replayBatch();
    const text = (lines: string) => `n,name\n${lines.replaceAll(" ", "\n")}\n`;
    const reader = csvReader(file("in.csv", text("x,a-c x,a-d x,b-c x,b-d y,e z,f")), { fields: named });
    const load = job("load", { steps: [step("load", { skip }).read(reader).write(post)] });
    const from = (lines: string) => replay(load, { from: file("fixed.csv", text(lines)) });
    await launcher.run(load);

    await expect(from("2,a-d 1,a-c 3,b-c 4,b-d y,e z,f")).rejects.toThrow("may have changed places");
    await from("1,a-c 2,a-d 3,b-c 4,b-d y,e z,f");
    await from("5,g z,f");
    await from("5,g 6,h");
    expect(await states()).toEqual(Array(6).fill("resolved"));
  });

  it("gives a partition's record its values, contexts, origin and idempotency key again", async () => {
    const { launcher, file, post, replay, corrected, states } = await replayBatch();
    const path = file("in.csv", "n,name\n1,aaaaaa\n2,bbbbbb\n3,c\n4,bad\n");
    const parts = fileParts(csvReader(path, { fields: named }), { parts: 2 });
    const calls: unknown[] = [];
    const load = job("load", {
      steps: [
        tasklet("rate", ({ jobContext }) => jobContext.set("rate", 5)),
        partitioned("all", {
          by: parts,
          step: (part) =>
            step("load", { skip })
              .read(parts.reader(part))
              .process((item, scope) => {
                const { context, jobContext, originOf, step: own } = scope;
                const seen = [
                  idempotencyKey(scope, item),
                  originOf(item),
                  own.partition?.number,
                  jobContext.get("rate"),
                  context.get("first"),
                ];
                if (item.n === 4) calls.push(seen);
                if (!context.has("first")) context.set("first", item.n);
                return item;
              })
              .write(post),
        }),
      ],
    });
    await launcher.run(load);
    await replay(load, { step: "all", ...(await corrected((text) => text.replace("bad", "d"))) });
    expect(await states()).toEqual(["resolved"]);
    expect(calls).toEqual([[expect.any(String), { source: path, line: 5 }, 2, 5, 3], calls[0]]);
  });

  it("posts the groups around an unreadable record only together with it", async () => {
    const { launcher, file, post, posted, replay, rejects, states } = await replayBatch();
    const load = job("load", {
      steps: [
        step("load", { skip })
          .read(csvReader(file("in.csv", "n,name\n1,a\n2,b\n2,c\nx,d\n3,e\n4,bad\n4,g\n"), { fields: named }))
          .groupBy(({ n }) => n)
          .process((group) => group.map(({ name }) => name).join())
          .write(post),
      ],
    });
    await launcher.run(load);
    const [before = 0, unreadable = 0, , whole = 0] = (await rejects()).map(({ id }) => id);
    await replay(load, { rejects: [{ id: before }] });
    expect([posted, await states()]).toEqual([["a"], ["failed", "failed", "failed", "open"]]);
    await replay(load, {
      rejects: [
        { id: unreadable, text: "2,d" },
        { id: whole, text: "4,f\n4,g" },
      ],
    });
    expect([posted, await states()]).toEqual([["a", "b,c,d", "e", "f,g"], Array(4).fill("resolved")]);
  });

  it("posts the value behind a mask, and shows neither that nor a new one", async () => {
    const { launcher, file, post, posted, replay, corrected, rejects } = await replayBatch();
    const cards = { n: field.integer(), card: field.text().sensitive(), pin: field.text().sensitive() };
    const load = job("load", {
      steps: [
        step("load", { skip })
          .read(csvReader(file("in.csv", "n,card,pin\n1,4000,1\nx,4111-1111,9876\ny,4222,1,2\n"), { fields: cards }))
          .write(post),
      ],
    });
    await launcher.run(load);
    const [first = 0, malformed = 0] = (await rejects()).map(({ id }) => id);
    await expect(replay(load, { rejects: [{ id: first, text: "2,***,1234" }] })).rejects.toThrow("what each ***");
    await expect(replay(load, { rejects: [{ id: malformed, text: "3,***,***" }] })).rejects.toThrow("what each ***");
    await replay(load, await corrected((text) => text.replace("x", "z")));
    await replay(load, {
      rejects: [
        { id: first, text: "2,***,***" },
        { id: malformed, text: "3,4333-3333,5555" },
      ],
    });

    expect(posted.slice(1)).toEqual([
      { n: 2, card: "4111-1111", pin: "9876" },
      { n: 3, card: "4333-3333", pin: "5555" },
    ]);
    expect((await rejects()).map((each) => each.replay?.masked)).toEqual(["2,***,***", "3,***,***"]);
  });

  it("writes a file beside the published one, and refuses a writer that might replace its output", async () => {
    const { launcher, file, path, replay, corrected } = await replayBatch();
    const reading = step("load", { skip }).read(csvReader(file("in.csv", "n\n1\nx\n"), { fields }));
    const load = job("load", {
      steps: [reading.write(compositeWriter([csvWriter(path("out.csv"), { overwrite: true }), tableWriter("items")]))],
    });
    await launcher.run(load);
    const own = job("load", { steps: [reading.write(compositeWriter([{ open: () => ({ write() {} }) }]))] });
    await expect(replay(own)).rejects.toThrow("replayable: true");

    await replay(load);
    const { instance } = await replay(load, await corrected(() => "2"));
    const files = readdirSync(path("")).map((name) => [name, readFileSync(path(name), "utf8").split(/\s+/).join(" ")]);
    expect(files.slice(1)).toEqual([
      ["out.csv", "n 1 "],
      [`out.replay-${instance.id}.csv`, "n 2 "],
    ]);
  });

  it("refuses to leave later steps behind unless told to, also those of the job around a nested one", async () => {
    const { launcher, file, path, replay, corrected, items } = await replayBatch();
    const inner = job("inner", {
      steps: [
        step("load", { skip })
          .read(csvReader(file("in.csv", "n\n1\nx\n"), { fields }))
          .write(tableWriter("items")),
        step("report")
          .read(rejectReader())
          .write(() => {}),
        moveStep("archive", { from: path("in.csv"), to: path("done/") }),
      ],
    });
    const outer = job("outer", { steps: [jobStep("nested", inner), tasklet("total", () => {})] });
    await launcher.run(outer);
    await expect(replay(outer)).rejects.toThrow("replay their executions: 2.");
    await expect(replay(outer, {}, 2)).rejects.toThrow('Step "load" was followed by step "total", which');
    await replay(outer, { alone: true, rejects: [{ id: 1, text: "2" }] }, 2);
    expect([await items(), await corrected(String)]).toEqual([[1, 2], { rejects: [] }]);
  });

  it("refuses a row that a later run may have read anew from its watermark", async () => {
    const { launcher, query, replay, post, states } = await replayBatch();
    await query("create table changes (id integer primary key autoincrement, note text)");
    await query("insert into changes (note) values ('bad')");
    const reader = tableReader("changes", { since: watermark("id") });
    const sync = job("sync", { steps: [step("copy", { skip }).read(reader).write(post)] });
    await launcher.run(sync, { night: 1 });
    await replay(sync);
    expect(await states()).toEqual(["failed"]);

    await query("insert into changes (note) values ('good')");
    await launcher.run(sync, { night: 2 });
    await expect(replay(sync)).rejects.toThrow("A later run has read on from the watermark");
  });

  it("is finished and not given up once it has posted, and takes a new correction for what has failed it", async () => {
    const { launcher, operator, repository, explorer, replay, states, items } = await replayBatch();
    const load = job("load", {
      steps: [
        step("load", { skip, chunkSize: 1 })
          .read(
            iterableReader(() => [
              { n: -1, table: "" },
              { n: -2, table: "" },
            ]),
          )
          .write(async ([item], { tx }) => {
            if (!item || item.n < 0) throw new ValidationError("Negative.");
            await (item.table ? tx.sql`select * from missing` : tx.sql`insert into items values (${item.n})`);
          }),
      ],
    });
    await launcher.run(load);
    const correction = (table: string) => ({
      rejects: [
        { id: 1, text: '{"n":1}' },
        { id: 2, text: JSON.stringify({ n: 2, table }) },
      ],
    });
    await expect(replay(load, correction("missing"))).rejects.toMatchObject({ code: "JOB_FAILED" });
    expect(await states()).toEqual(["resolved", "waiting"]);
    await expect(operator.abandon(2)).rejects.toThrow("may have posted");
    await expect((await operator.restart(load, 2)).completion).rejects.toMatchObject({ code: "JOB_FAILED" });
    await purge(repository, { olderThan: "0s" });
    expect((await explorer.instances()).items).toHaveLength(2);

    await launcher.run(load, { night: 2 });
    await expect(operator.restart(load, 2)).rejects.toThrow("resumes it: batchwright replay 3");
    await expect(replay(load, correction(""))).rejects.toThrow("The job has run again since");
    await replay(load, { ...correction(""), alone: true }, 3);
    expect([await items(), await states()]).toEqual([
      [1, 2],
      ["resolved", "resolved"],
    ]);
  });

  it("waits for its instance to complete", async () => {
    const { launcher, file, replay } = await replayBatch();
    const load = job("load", {
      steps: [
        step("load", { skip: { limit: 1 }, chunkSize: 1 })
          .read(csvReader(file("in.csv", "n\nx\ny\n"), { fields }))
          .write(() => {}),
      ],
    });
    await expect(launcher.run(load)).rejects.toThrow("skip limit");
    await expect(replay(load)).rejects.toThrow("execution 1 is FAILED. Let it complete first.");
  });
});
