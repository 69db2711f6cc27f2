import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { job, step, tasklet, ValidationError, type Alerts, type LogEntry, type Transaction } from "batchwright";
import type { JobRepository } from "batchwright";
import { abandonAlerts, listAlerts, listOwed, poll, purge, sendAlerts } from "batchwright/operations";
import { afterEach, describe, expect, test, vi } from "vitest";
import { storeOf } from "../../src/repository/job-repository.ts";
import { failEnded } from "../../src/repository/launches/control.ts";
import { failureOf, numbers, testBatch } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory } from "../support/databases.ts";
import { describeWith } from "../support/servers.ts";
import { mailServer, PATIENCE, SMTP_SERVER, webhookReceiver } from "./receivers.ts";

afterEach(() => void vi.unstubAllEnvs());

const HOOK = { webhook: "TEST_HOOK" };
const DAY = 86_400_000;

/** Rejects two records, and then fails on one if it is told to. */
const loading = (alerts: Alerts, name = "load") =>
  job(name, {
    alerts,
    steps: ({ fails }) => [
      step("post", { chunkSize: 2, skip: { limit: 2 } })
        .read(numbers(fails ? 3 : 2))
        .process((n) => {
          throw new ValidationError(`Account DE89-${n} is closed.`);
        })
        .write(() => {}),
    ],
  });

onEachDatabase("alerts", (dialect) => {
  test("wait for a receiver that is away, arrive once, and hold no record and no URL", async () => {
    const { launcher, repository, query } = await testBatch(dialect);
    let status = 302;
    const receiver = await webhookReceiver(() => status);
    vi.stubEnv("TEST_HOOK", `${receiver.url.replace("//", "//ops:p%40ss@")}/t0ken-in-the-path`);
    const load = loading({ to: [HOOK], rejects: 1, dashboard: "https://batch.example.com/ops" });
    const logged: LogEntry[] = [];
    const send = () => sendAlerts(repository, [load], { log: (entry) => logged.push(entry) });
    for (const _ of ["first", "restart"]) await failureOf(launcher.run(load, { fails: true }));

    expect(await send()).toMatchObject({
      sent: 0,
      waiting: [{ what: "3 alerts have not reached webhook TEST_HOOK." }],
    });
    expect(await listOwed(repository)).toMatchObject([
      { kind: "alerts", reason: expect.stringContaining("answered 302") },
    ]);
    await purge(repository, { olderThan: "0s" });
    status = 200;
    const reports = await Promise.all([send(), send()]);

    expect(reports[0].sent + reports[1].sent).toBe(3);
    expect(await send()).toEqual({ sent: 0, waiting: [] });
    expect(
      receiver
        .taken()
        .map(({ kind }) => `${kind}`)
        .sort(),
    ).toEqual(["failure", "failure", "rejects"]);
    expect(receiver.taken()).toContainEqual({
      id: expect.stringMatching(/^[\da-f]{32}$/),
      kind: "failure",
      job: "load",
      executionId: 1,
      time: expect.stringMatching(/Z$/),
      message: 'Execution 1 of job "load" has failed in step "post" (SKIP_LIMIT_EXCEEDED).',
      link: "https://batch.example.com/ops/#/executions/1",
    });
    const [{ headers, body }] = receiver.posted as [(typeof receiver.posted)[number]];
    expect(headers).toMatchObject({ authorization: `Basic ${btoa("ops:p@ss")}`, "idempotency-key": body.id });
    expect(receiver.taken()).toContainEqual(body);
    expect(JSON.stringify([receiver.taken(), logged, await query("select * from batch_alert")])).not.toMatch(
      /DE89|t0ken|p%40ss/,
    );

    await launcher.run(load, { fails: false });
    await send();
    await vi.waitUntil(async () => (await purge(repository, { olderThan: "0s" })).instances === 1, PATIENCE);
    expect(await listAlerts(repository)).toMatchObject(Array(3).fill({ state: "SENT", error: null }));
    expect(await query("select * from batch_alert_unread where changes > 0")).toEqual([]);
  });

  test("are owed, and keep their instance from a purge, until a sender has looked or a person gives them up", async () => {
    const { launcher, repository, query } = await testBatch(dialect);
    const receiver = await webhookReceiver();
    vi.stubEnv("TEST_HOOK", receiver.url);
    const [load, retired] = [loading({ to: [HOOK], rejects: 1 }), loading({ to: [HOOK] }, "retired")];
    for (const each of [load, retired]) await launcher.run(each);
    await query("update batch_job_execution set end_time = '2001-01-01 00:00:00'");

    expect(await purge(repository, { olderThan: "1d" })).toMatchObject({ instances: 0, kept: 2 });
    expect(await listOwed(repository)).toMatchObject(
      Array(2).fill({ kind: "alerts", what: "An execution has not been checked for alerts." }),
    );
    await sendAlerts(repository, [load]);
    expect(await abandonAlerts(repository, "retired")).toMatchObject([{ job: "retired" }]);

    expect(receiver.taken()).toMatchObject([{ kind: "rejects", job: "load" }]);
    expect(await listOwed(repository)).toEqual([]);
    expect(await purge(repository, { olderThan: "1d" })).toMatchObject({ instances: 2, kept: 0 });
  });

  test("report a run that a late statement fails after it has been read as completed", async () => {
    const { launcher, repository } = await testBatch(dialect);
    const receiver = await webhookReceiver();
    vi.stubEnv("TEST_HOOK", receiver.url);
    let kept: Transaction | undefined;
    const late = job("late", { alerts: { to: [HOOK] }, steps: [tasklet("keep", ({ tx }) => void (kept = tx))] });
    await launcher.run(late);
    expect((await sendAlerts(repository, [late])).sent).toBe(0);

    await expect(async () => kept!.sql`insert into items values (1)`).rejects.toThrow();

    await vi.waitUntil(async () => (await sendAlerts(repository, [late])).sent > 0, PATIENCE);
    expect(receiver.taken()).toMatchObject([{ kind: "failure", executionId: 1 }]);
  });

  test("judge each deadline that has passed by what had come before it", async () => {
    const { repository, query } = await testBatch(dialect);
    const receiver = await webhookReceiver();
    vi.stubEnv("TEST_HOOK", receiver.url);
    const directory = scratchDirectory();
    // The deadline is half a day away from now, so that none passes during the test.
    const last = Math.floor(Date.now() / 3_600_000) * 3_600_000 - DAY / 2;
    const cron = `0 ${new Date(last).getUTCHours()} * * *`;
    const deadlines = [
      { expect: "run", cron },
      { expect: "file", cron },
      { expect: "run", cron, within: "1m" },
    ] as const;
    const nightly = job("nightly", {
      alerts: { to: [HOOK], deadlines },
      inbox: { files: join(directory, "*.csv"), param: "file", ready: "0s" },
      steps: [tasklet("nothing", () => {})],
    });
    expect(await sendAlerts(repository, [nightly])).toMatchObject({ sent: 0 });
    writeFileSync(join(directory, "1.csv"), "n\n1\n");
    await vi.waitUntil(async () => (await poll(repository, [nightly], { log: () => {} })).files.length > 0, 30_000);

    // Two deadlines have passed unseen. The file came before the first, and its run ended before the second.
    const ended = new Date(last - 3_600_000).toISOString().replace("T", " ").replace("Z", "");
    await query(`update batch_alert_cursor set checked_ms = ${last - DAY - 1}`);
    await query(`update batch_job_execution set end_time = '${ended}' where job_execution_id = 1`);
    await query(`update batch_arrival set seen_ms = ${last - DAY - 1} where place like '%1.csv'`);

    expect([(await sendAlerts(repository, [nightly])).sent, (await sendAlerts(repository, [nightly])).sent]).toEqual([
      4, 0,
    ]);
    expect(
      receiver
        .taken()
        .map(({ kind, time }) => [kind, (last - Date.parse(`${time}`)) / DAY].join())
        .sort(),
    ).toEqual(["missed-file,0", "missed-run,0", "missed-run,1", "missed-run,1"]);
    expect(receiver.taken()[0]?.link).toBe("http://127.0.0.1:4680/#/jobs/nightly");
  });
});

describe("an execution that changes just after a sender has read it", () => {
  const quiet = job("quiet", { alerts: { to: [{ webhook: "TEST_NOT_SET" }] }, steps: [tasklet("nothing", () => {})] });

  /** The kinds of the alerts that two passes raise, if `change` comes right after the first has read the state. */
  async function kindsRaised(repository: JobRepository, change: () => Promise<unknown>) {
    const { database } = storeOf(repository);
    const query = database.query.bind(database);
    const spy = vi.spyOn(database, "query").mockImplementation(async (statement) => {
      const rows = await query(statement);
      if (rows.some((row) => "latest" in row)) await (spy.mockRestore(), change());
      return rows;
    });
    for (const _ of ["first", "second"]) await sendAlerts(repository, [quiet]);
    return (await listAlerts(repository)).map(({ kind }) => kind);
  }

  test("is no crash if it has completed, and its process has gone", async () => {
    const { launcher, repository, query } = await testBatch("sqlite");
    const become = (status: string) => query(`update batch_job_execution set status = '${status}'`);
    await launcher.run(quiet);
    await become("STARTED");
    expect(await kindsRaised(repository, () => become("COMPLETED"))).toEqual([]);
  });

  test("is a failure if a late statement has failed it", async () => {
    const { launcher, repository } = await testBatch("sqlite");
    const { id } = await launcher.run(quiet);
    expect(await kindsRaised(repository, () => failEnded(storeOf(repository), id, "Late."))).toEqual(["failure"]);
  });
});

test("an undo that fails is reported to the receivers of its job", async () => {
  const { launcher, operator, repository } = await testBatch("sqlite");
  const receiver = await webhookReceiver();
  vi.stubEnv("TEST_HOOK", receiver.url);
  const steps = [tasklet("post", () => {}, { undo: () => Promise.reject(new Error("It fails.")) })];
  const posting = job("posting", { alerts: { to: [HOOK] }, undoable: "1d", steps });
  await failureOf((await operator.undo(posting, (await launcher.run(posting)).id)).completion);

  await sendAlerts(repository, [posting]);

  expect(receiver.taken()).toMatchObject([
    { job: "posting", message: expect.stringContaining('"posting (undo)" has failed') },
  ]);
});

test("an alert that one receiver refuses holds up no other, and a person can give it up", async () => {
  const { launcher, repository } = await testBatch("sqlite");
  const slack = await webhookReceiver(({ text }) => (text?.startsWith("Execution 1 ") ? 400 : 200));
  vi.stubEnv("TEST_SLACK", slack.url);
  const load = loading({ to: [{ slack: "TEST_SLACK" }, { webhook: "TEST_NOT_SET" }] }, "<!channel> & co");
  for (const _ of ["first", "restart"]) await failureOf(launcher.run(load, { fails: true }));

  await sendAlerts(repository, [load]);
  const { waiting } = await sendAlerts(repository, [load]);

  expect(slack.taken()).toMatchObject([
    {
      text: expect.stringMatching(
        /^Execution 2 of job "&lt;!channel&gt; &amp; co".*\n<http:\S+executions\/2\|Open the dashboard> \(alert \w{32}\)$/,
      ),
    },
  ]);
  expect(
    waiting
      .map(({ reason }) => reason)
      .sort()
      .join(),
  ).toMatch(/Set TEST_NOT_SET to a URL.*answered 400/);
  expect(await abandonAlerts(repository, load.name)).toHaveLength(2);
  expect(await sendAlerts(repository, [load])).toEqual({ sent: 0, waiting: [] });
});

test(
  "a lease that has lapsed on another host is a crash, once, and a busy process on this host is none",
  { tags: "slow" },
  async () => {
    const { launcher, repository, query } = await testBatch("sqlite");
    const receiver = await webhookReceiver();
    vi.stubEnv("TEST_HOOK", receiver.url);
    const quiet = job("quiet", { alerts: { to: [HOOK] }, steps: [tasklet("nothing", () => {})] });
    let lease: Record<string, unknown> = {};
    const noting = tasklet("note", async () => void ([lease = {}] = await query("select * from batch_lease")));
    await launcher.run({ ...quiet, steps: [noting] });
    const silent = Object.values({ ...lease, DURATION_MS: 100, RENEWED_TIME: "2001-01-01 00:00:00" });
    await query(`insert into batch_lease values (${silent.map((value) => `'${String(value)}'`).join()})`);
    await query("update batch_job_execution set status = 'STARTED', end_time = null");

    expect((await sendAlerts(repository, [quiet])).sent).toBe(0);
    await query("update batch_lease set host = 'elsewhere'");
    expect((await sendAlerts(repository, [quiet])).sent).toBe(1);
    await launcher.run({ ...quiet, steps: [noting] });
    await sendAlerts(repository, [quiet]);
    expect(receiver.taken()).toMatchObject([{ kind: "crash", executionId: 1 }]);
  },
);

test.each([
  [{ to: [{ webhook: "https://hooks.example.com/s3cret" }] }, "the name of the environment variable"],
  [{ to: [{ email: "a@example.com\nBcc: b@example.com", from: "c@example.com", smtp: "SMTP" }] }, "one plain address"],
  [{ to: [] }, "alerts.to is a list"],
  [{ to: [HOOK], on: ["failed"] }, "alerts.on is a list"],
  [{ to: [HOOK], dashboard: "https://me:s3cret@example.com" }, "without a password"],
  [{ to: [HOOK], deadlines: [{ expect: "file", cron: "@daily" }] }, "has no inbox"],
  [{ to: [HOOK], deadlines: [{ expect: "run", cron: "at six" }] }, 'the deadline "at six"'],
])("alerts of %j are refused", async (alerts, why) => {
  const { repository } = await testBatch("sqlite");
  const message = await sendAlerts(repository, [loading(alerts as Alerts)]).catch(String);
  expect(message).toContain(why);
  expect(message).not.toContain("s3cret");
});

describeWith(SMTP_SERVER)("e-mail", () => {
  test("reaches an SMTP server once that is up, with no password in the clear, and with the alert's id", async () => {
    const { launcher, repository } = await testBatch("sqlite");
    const server = await mailServer();
    vi.stubEnv("TEST_SMTP", server.url);
    const load = loading({ to: [{ email: "ops@example.com", from: "batch@example.com", smtp: "TEST_SMTP" }] });
    await failureOf(launcher.run(load, { fails: true }));

    expect((await sendAlerts(repository, [load])).waiting).toMatchObject([
      { reason: expect.stringContaining("could not be reached") },
    ]);
    await server.start();
    vi.stubEnv("TEST_SMTP", server.url.replace("//", "//ops:s3cret@"));
    expect((await sendAlerts(repository, [load])).waiting).toMatchObject([
      { reason: expect.stringContaining("has not started TLS") },
    ]);
    vi.stubEnv("TEST_SMTP", server.url);
    expect(await sendAlerts(repository, [load])).toEqual({ sent: 1, waiting: [] });

    const [{ id } = { id: "" }] = await listAlerts(repository);
    const [letter, ...others] = server.letters();
    expect(others).toEqual([]);
    for (const part of [
      `Message-ID: <${id}@example.com>`,
      "X-RcptTo: ops@example.com",
      "Subject: ",
      "/#/executions/1",
    ]) {
      expect(letter).toContain(part);
    }
  });
});
