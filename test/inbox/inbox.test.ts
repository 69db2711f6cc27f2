// @module-tag slow
import {
  appendFileSync,
  existsSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { job, tasklet } from "batchwright";
import { moveStep } from "batchwright/files";
import { abandonFiles, listInboxes, poll, purge, supervise } from "batchwright/operations";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { gate, localRunner } from "../operations/local-runner.ts";
import { failureOf, range } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { csv, loadStep, testInbox } from "./support.ts";

onEachDatabase("an inbox", (dialect) => {
  test("loads new content under any name, reports old content, and forgets nothing in a purge", async () => {
    const inbox = await testInbox(dialect);
    inbox.send("a.csv", csv(1, 2, 3));
    expect(await inbox.poll()).toMatchObject({ status: "COMPLETED", files: [{ state: "LOADED", executionId: 1 }] });
    expect(await inbox.poll()).toEqual({ status: "COMPLETED", files: [] });

    inbox.send("a.csv", csv(4));
    inbox.send("b.csv", csv(1, 2, 3));
    expect((await inbox.poll()).files).toMatchObject([
      { state: "LOADED", executionId: 2 },
      {
        state: "DUPLICATE",
        reason: expect.stringMatching(/b.csv has the content of .*a.csv, which execution 1 has loaded/),
      },
    ]);

    rmSync(inbox.path("b.csv"));
    await inbox.poll();
    expect((await purge(inbox.repository, { olderThan: "0s" })).instances).toBe(2);
    expect(await inbox.states()).toEqual(["a.csv LOADED"]);
    inbox.send("c.csv", csv(1, 2, 3));
    expect((await inbox.poll()).files).toMatchObject([{ state: "DUPLICATE" }]);
    await expect(inbox.run("a.csv")).rejects.toMatchObject({ code: "ALREADY_COMPLETE" });
    expect(await inbox.items()).toEqual([1, 2, 3, 4]);
  });

  test("starts each file once and in order, among several pollers and a person", async () => {
    const started: string[] = [];
    const inbox = await testInbox(dialect, {
      steps: (file) => [tasklet("note", () => void started.push(file)), loadStep(file)],
    });
    for (const n of range(1, 5)) inbox.send(`${n}.csv`, csv(n));
    const reports = await Promise.all([inbox.poll(), inbox.poll(), inbox.poll()]);
    expect(started).toEqual(range(1, 5).map((n) => inbox.path(`${n}.csv`)));
    expect(reports.map(({ status }) => status)).toEqual(["COMPLETED", "COMPLETED", "COMPLETED"]);

    inbox.send("6.csv", csv(6));
    await Promise.allSettled([inbox.poll(), inbox.run("6.csv"), inbox.poll()]);
    expect(await inbox.items()).toEqual(range(1, 6));
  });

  test("goes past a failed file, which is owed until it is mended or given up", async () => {
    const inbox = await testInbox(dialect);
    inbox.send("1.csv", csv(1, 2, "x"));
    inbox.send("2.csv", csv("y"));
    inbox.send("3.csv", csv(4));
    expect((await inbox.poll()).status).toBe("FAILED");
    expect(await inbox.poll()).toEqual({ status: "COMPLETED", files: [] });
    expect(await inbox.states()).toEqual(["1.csv FAILED", "2.csv FAILED", "3.csv LOADED"]);
    expect(inbox.logged.map(({ message }) => message).join()).toMatch(/^(?!.*"x").*1.csv has failed/s);
    expect(await inbox.owed()).toMatchObject([1, 2].map((executionId) => ({ kind: "files", executionId })));

    inbox.send("1.csv", csv(1, 2, 3));
    await inbox.operator.abandon(2);
    await inbox.poll();
    expect(await inbox.states()).toEqual(["2.csv ABANDONED", "3.csv LOADED", "1.csv LOADED"]);
    expect([await inbox.items(), await inbox.owed()]).toEqual([[1, 2, 3, 4], []]);
  });
});

describe("when a file is whole", () => {
  test("rest counts from when it was seen as it is, whatever its own time says, and sets the order", async () => {
    const inbox = await testInbox("sqlite", { ready: "30m" });
    const send = async (name: string, content: string, time: number) => {
      inbox.send(name, content);
      utimesSync(inbox.path(name), time, time);
      await inbox.poll();
    };
    await send("a.csv", csv(1), 1000);
    await send("b.csv", csv(3), 2000);
    await inbox.age();
    expect(await inbox.owed()).toMatchObject([{ kind: "files", what: expect.stringMatching(/a.csv waits.*1 more/) }]);
    await send("a.csv", csv(1, 2), 1000);
    expect(await inbox.states()).toEqual(["b.csv LOADED", "a.csv WAITING"]);
    await inbox.age();
    await inbox.poll();
    expect(await inbox.column("select n from items")).toEqual([3, 1, 2]);
  });

  test("one poll waits out a short rest, and by default a file that has just come is not started", async () => {
    const short = await testInbox("sqlite", { ready: "50ms" });
    short.send("a.csv", csv(1));
    expect((await short.poll()).files).toMatchObject([{ state: "LOADED" }]);

    const [usual, cancel] = [await testInbox("sqlite", { ready: undefined }), new AbortController()];
    usual.send("a.csv", csv(1));
    const polling = usual.poll(cancel.signal);
    await vi.waitUntil(async () => (await listInboxes(usual.repository)).length > 0, { timeout: 20_000 });
    cancel.abort();
    expect([(await polling).status, await usual.states()]).toEqual(["STOPPED", ["a.csv WAITING"]]);
  });

  test("a marker vouches for one delivery, and is no file itself", async () => {
    const inbox = await testInbox("sqlite", { ready: { marker: ".done" } });
    const polled = job("all", {
      steps: inbox.job.steps,
      inbox: { files: inbox.path("*"), param: "file", ready: { marker: ".done" } },
    });
    const send = async (name: string, content: string, time: number) => {
      inbox.send(name, content);
      utimesSync(inbox.path(name), time, time);
      await poll(inbox.repository, polled, { log: inbox.log });
      return inbox.items();
    };
    expect(await send("a.csv.done", "", 500)).toEqual([]);
    // A disk's clock moves in steps.
    const changed = (name: string) => statSync(inbox.path(name)).ctimeMs;
    await vi.waitUntil(() => (inbox.send("a.csv", "n"), changed("a.csv") > changed("a.csv.done") + 1), {
      timeout: 20_000,
    });
    expect(await send("a.csv", csv(1), 1000)).toEqual([]);
    expect(await send("a.csv.done", "", 1000)).toEqual([1]);
    expect(await send("a.csv", csv(2), 1000)).toEqual([1]);
    expect(await send("a.csv.done", "", 2000)).toEqual([1, 2]);
    expect(await send("b.csv", csv(3), 2 ** 32)).toEqual([1, 2]);
    expect(await send("b.csv.done", "", 2000)).toEqual([1, 2, 3]);
    expect(await inbox.states()).toEqual(["a.csv LOADED", "a.csv LOADED", "b.csv LOADED"]);
  });

  test("a file that goes on growing after it was loaded is held, unless it had been only a header", async () => {
    const inbox = await testInbox("sqlite", { ready: "1ms" });
    for (const content of [csv(), csv(1)]) {
      inbox.send("a.csv", content);
      await inbox.poll();
    }
    appendFileSync(inbox.path("a.csv"), "2\n");
    expect(await inbox.poll()).toMatchObject({ status: "FAILED", files: [{ state: "WAITING" }] });
    expect(await abandonFiles(inbox.repository, "load-files")).toMatchObject([
      { reason: expect.stringMatching(/begins with all 4 bytes/) },
    ]);
    await inbox.poll();
    expect([await inbox.items(), await inbox.owed()]).toEqual([[1], []]);
  });
});

describe("a file that takes the name of an unfinished one", () => {
  test("waits if it could repeat what is committed, until that is given up", async () => {
    const inbox = await testInbox("sqlite");
    inbox.send("a.csv", csv(1, 2, "x"));
    await inbox.poll();
    inbox.send("a.csv", csv(7, 8, 9));
    inbox.send("b.csv", csv(5));
    expect((await inbox.poll()).files).toMatchObject([
      { state: "WAITING", reason: expect.stringMatching(/could repeat/) },
      { state: "LOADED" },
    ]);
    await expect(inbox.run("a.csv")).rejects.toMatchObject({ code: "INPUT_CHANGED" });
    await inbox.operator.abandon(1);
    await inbox.poll();
    expect(await inbox.items()).toEqual([1, 2, 5, 7, 8, 9]);
  });

  test("is a new file if nothing is committed, and a restart of the old one does not load it again", async () => {
    const inbox = await testInbox("sqlite");
    inbox.send("a.csv", csv("x"));
    await inbox.poll();
    inbox.send("a.csv", csv(1));
    await inbox.poll();
    await expect(inbox.operator.restart(inbox.job, 1)).rejects.toMatchObject({ code: "INPUT_CHANGED" });
    expect([await inbox.items(), await inbox.states()]).toEqual([[1], ["a.csv FAILED", "a.csv LOADED"]]);
  });

  test("is not read by the instance that was started for the one before it", async () => {
    let replace = true;
    const steps = (file: string) => [
      tasklet("sender", () => {
        if (replace) writeFileSync(file, csv(20));
        replace = false;
      }),
      loadStep(file),
    ];
    const inbox = await testInbox("sqlite", { steps });
    inbox.send("a.csv", csv(1));
    await inbox.poll();
    expect([await inbox.items(), await inbox.states()]).toEqual([[20], ["a.csv FAILED", "a.csv LOADED"]]);
  });

  test("leaves alone the restart of one that has been moved away", async () => {
    let isDown = true;
    const notify = tasklet("notify", () => (isDown ? Promise.reject(new Error("Down")) : undefined));
    const inbox = await testInbox("sqlite", {
      steps: (file) => [loadStep(file), moveStep("archive", { from: file, to: `${file}.${isDown}` }), notify],
    });
    inbox.send("a.csv", csv(1));
    await inbox.poll();
    isDown = false;
    inbox.send("a.csv", csv(2));
    await (
      await inbox.operator.restart(inbox.job, 1)
    ).completion;
    await inbox.poll();
    expect([await inbox.items(), existsSync(inbox.path("a.csv"))]).toEqual([[1, 2], false]);
  });
});

describe("a person's launch", () => {
  test("and the inbox load a file once, whoever is first and however it is named", async () => {
    const inbox = await testInbox("sqlite");
    symlinkSync(inbox.path(""), inbox.path("../link"));
    inbox.send("../elsewhere.csv", csv(1));
    inbox.send("b.csv", csv(2));
    await inbox.run("../elsewhere.csv");
    await inbox.run("../link/b.csv");
    renameSync(inbox.path("../elsewhere.csv"), inbox.path("a.csv"));
    inbox.send("c.csv", csv(3));
    await inbox.poll();
    expect((await failureOf(inbox.run("../link/c.csv"))).code).toBe("ALREADY_COMPLETE");
    await expect(inbox.run("*.csv")).rejects.toThrow(/takes one file/);
    expect(await inbox.items()).toEqual([1, 2, 3]);

    await inbox.run("c.csv", true);
    await inbox.poll();
    expect(await inbox.items()).toEqual([1, 2, 3, 3]);
  });

  test("from before the job had an inbox counts too", async () => {
    const inbox = await testInbox("sqlite");
    const before = job("load-files", { steps: inbox.job.steps });
    for (const n of [1, 2]) {
      inbox.send(`${n}.csv`, csv(n));
      await inbox.launcher.run(before, { file: inbox.path(`${n}.csv`) });
    }
    inbox.send("2.csv", csv(3));
    await inbox.poll();
    expect(await inbox.items()).toEqual([1, 2, 3]);
  });

  test("resumes the file's instance with the defaults that it began with", async () => {
    let day = 0;
    const params = z.object({ file: z.string(), day: z.number().default(() => ++day) });
    const inbox = await testInbox("sqlite", { options: { params } });
    inbox.send("a.csv", csv(1, 2, "x"));
    await inbox.poll();
    inbox.send("a.csv", csv(1, 2, 3));
    await expect(inbox.launcher.run(inbox.job, { file: inbox.path("a.csv"), day: -1 })).rejects.toThrow(
      /another "day"/,
    );
    expect((await inbox.run("a.csv")).parameters).toEqual((await inbox.explorer.execution(1))?.parameters);
    await inbox.poll();
    expect(await inbox.items()).toEqual([1, 2, 3]);
  });
});

test("the next poll goes on with a file whose poll was cancelled, but not with one that a person has stopped", async () => {
  let interrupt: (() => unknown) | undefined;
  const steps = (file: string) => [
    tasklet("first", () => {}, { listeners: [{ afterStep: () => interrupt?.() }] }),
    loadStep(file),
  ];
  const [inbox, cancel] = [await testInbox("sqlite", { steps }), new AbortController()];
  inbox.send("a.csv", csv(1));
  interrupt = () => cancel.abort();
  expect((await inbox.poll(cancel.signal)).status).toBe("STOPPED");
  interrupt = undefined;
  await inbox.poll();

  inbox.send("b.csv", csv(2));
  interrupt = () => inbox.operator.stop(3);
  await inbox.poll();
  interrupt = undefined;
  await inbox.poll();
  expect([await inbox.items(), await inbox.states()]).toEqual([[1], ["a.csv LOADED", "b.csv STOPPED"]]);
  expect(await inbox.owed()).toMatchObject([{ kind: "files", executionId: 3 }]);
});

test("a supervisor sees files arrive while one is loading, and starts them one at a time", async () => {
  const first = gate();
  const inbox = await testInbox("sqlite", {
    steps: (file) => [{ ...loadStep(file), options: { listeners: [{ beforeStep: () => first.opened }] } }],
  });
  const runner = localRunner(inbox.launcher, inbox.job);
  inbox.send("b.csv", csv(1));
  const supervisor = await supervise(inbox.repository, runner, { log: inbox.log, pollEvery: "20ms" });
  onTestFinished(async () => {
    first.open();
    await supervisor.stop();
    await runner.ended();
  });
  await expect.poll(inbox.states).toEqual(["b.csv RUNNING"]);
  inbox.send("a.csv", csv(2));
  await expect.poll(inbox.states).toEqual(["b.csv RUNNING", "a.csv WAITING"]);
  first.open();
  await expect.poll(inbox.states).toEqual(["b.csv LOADED", "a.csv LOADED"]);
});

test("a whole file that goes before its turn is owed, until it is given up", async () => {
  const remove = () => ["b.csv", "c.csv"].forEach((name) => rmSync(inbox.path(name)));
  const inbox = await testInbox("sqlite", {
    steps: (file) => [loadStep(file), tasklet("sender", () => (file.endsWith("a.csv") ? remove() : undefined))],
  });
  for (const [n, name] of ["a.csv", "b.csv", "c.csv"].entries()) inbox.send(name, csv(n));
  await inbox.poll();
  await purge(inbox.repository, { olderThan: "0s" });
  expect(await inbox.states()).toEqual(["a.csv LOADED", "b.csv FAILED", "c.csv FAILED"]);
  expect(await inbox.owed()).toMatchObject([/b.csv/, /c.csv/].map((name) => ({ what: expect.stringMatching(name) })));
  inbox.send("b.csv", csv(1));
  await inbox.poll();
  await abandonFiles(inbox.repository, "load-files");
  expect([await inbox.items(), await inbox.owed()]).toEqual([[0, 1], []]);
});

test("a file that is seen anew while its own job is moving it is not owed", async () => {
  const inbox = await testInbox("sqlite", {
    steps: (file) => [
      loadStep(file),
      tasklet("touch", async () => {
        utimesSync(file, 1000, 1000);
        await inbox.poll();
        expect(await inbox.states()).toEqual(["a.csv RUNNING", "a.csv WAITING"]);
      }),
      moveStep("archive", { from: file, to: `${file}.old` }),
    ],
  });
  inbox.send("a.csv", csv(1));
  await inbox.poll();
  expect([await inbox.states(), await inbox.owed()]).toEqual([["a.csv LOADED"], []]);
});

test("an inbox that cannot be listed fails the poll, and is owed", async () => {
  const inbox = await testInbox("sqlite");
  symlinkSync("nowhere", inbox.path("a.csv"));
  expect((await inbox.poll()).status).toBe("FAILED");
  expect(await inbox.owed()).toMatchObject([{ kind: "files", reason: expect.stringMatching(/leads nowhere/) }]);
  rmSync(inbox.path("a.csv"));
  await inbox.poll();
  expect(await inbox.owed()).toEqual([]);
});

test.each([
  [{ files: "" }, /takes a glob/],
  [{ ready: "soon" }, /inbox.ready must be a duration/],
  [{ ready: { marker: "*" } }, /ending of a name/],
  [{ files: "sftp://me:hunter2pw@127.0.0.1/*" }, /holds a credential/],
])("an inbox with %j is refused", async (setup, message) => {
  await expect((await testInbox("sqlite", setup as object)).poll()).rejects.toThrow(message);
});
