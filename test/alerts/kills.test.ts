import { expect, test, vi } from "vitest";
import { testServer } from "../server/support.ts";
import { describePostgres, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { PATIENCE, webhookReceiver } from "./receivers.ts";

const JOB = `
  import { job, tasklet } from "batchwright";
  export default job("risky", {
    alerts: { to: [{ webhook: "HOOK" }] },
    steps: ({ ends }) => [tasklet("work", () => {
      if (ends === "killed") process.kill(process.pid, "SIGKILL");
      throw new Error("It fails.");
    })],
  });`;

describePostgres("with two servers", () => {
  test("every alert arrives though the receiver is down and a sender is killed, and a repeat has the same id", async () => {
    let answer: 503 | "unanswered" | 200 = 503;
    // It takes one alert without answering, and is then down again.
    const receiver = await webhookReceiver(() => (answer === "unanswered" ? ((answer = 503), "unanswered") : answer));
    const { url, column } = await testDatabase("postgres");
    const project = testProject({ "job.js": JOB }, { BATCHWRIGHT_DB: url });
    const serve = () => testServer(project, "job.js --no-auto-resume", { env: { HOOK: receiver.url } });
    const waiting = async () => (await column("select count(*) from batch_alert where alert_state = 'WAITING'"))[0];
    expect(await project.cli("run job.js ends=killed")).toMatchObject({ signal: "SIGKILL" });

    // Alone at first, so that it is known to be the sender whose answer never comes.
    answer = "unanswered";
    const doomed = await serve();
    await vi.waitUntil(() => receiver.posted.length > 0, PATIENCE);
    doomed.child.kill("SIGSTOP");
    const survivor = await serve();
    expect(await project.cli("run job.js ends=failed")).toMatchObject({ code: 1 });
    await doomed.end("SIGKILL");
    await survivor.launch("risky", { ends: "failed again" });
    await vi.waitUntil(
      async () => Number(await waiting()) >= 3 && receiver.posted.some(({ status }) => status === 503),
      PATIENCE,
    );
    answer = 200;
    await vi.waitUntil(async () => (await waiting()) === 0, PATIENCE);

    const idsOf = (id: number) =>
      new Set(receiver.posted.filter(({ body }) => Number(body.executionId) === id).map(({ body }) => body.id));
    expect([1, 2, 3].map((id) => idsOf(id).size)).toEqual([1, 1, 1]);
    expect(new Set(receiver.taken().map(({ kind, executionId }) => `${kind} ${executionId}`))).toEqual(
      new Set(["crash 1", "failure 2", "failure 3"]),
    );
    expect(receiver.taken()).toContainEqual(receiver.posted[0]?.body);
    expect(receiver.posted[0]?.body.link).toBe(`${doomed.origin}/#/executions/1`);
    expect((await survivor.api.get("/api/alerts?job=risky")).items).toMatchObject(Array(3).fill({ state: "SENT" }));
  }, 240_000);
});

test("with only cron, the command reports a kill, and exits 1 while the receiver is down", async () => {
  let status = 500;
  const receiver = await webhookReceiver(() => status);
  const project = testProject({ "job.js": JOB }, { HOOK: receiver.url });
  await project.cli("run job.js ends=killed");

  expect(await project.cli("alerts job.js")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("answered 500"),
  });
  expect((await project.cli("alerts")).stdout).toMatch(/webhook HOOK +WAITING +Execution 1 .* has lost its process/);
  status = 200;
  expect(await project.json("alerts job.js")).toEqual({ sent: 1, waiting: [] });
  expect(await project.json("abandon --alerts risky")).toEqual({ givenUp: [] });
});
