import { hash } from "node:crypto";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { scratchDirectory, SERVER_URLS, testDatabase } from "../support/databases.ts";
import { transferProxy, type Fault } from "../support/file-servers.ts";
import { GATEWAY } from "../support/loopback-stores.ts";
import { s3Folder, sftpFolder } from "../support/output-stores.ts";
import { startCli } from "../support/processes.ts";
import { describeWith } from "../support/servers.ts";
import { randomFrom, type Random } from "../torture/scenario.ts";

const JOB = fileURLToPath(new URL("jobs/remote.js", import.meta.url));
/** The default is just enough for an upload to begin while the file is still being written. */
const ROWS = Number(process.env.BATCHWRIGHT_TEST_ROWS ?? 40_000);
const KILLS = Number(process.env.BATCHWRIGHT_TEST_KILLS ?? 3);
const SEED = Number(process.env.BATCHWRIGHT_TEST_SEED ?? 1);
const TIMEOUT = 300_000 + ROWS;

const NOTE = "leave it with the neighbours if nobody answers the door: parcel";

function csvOf(ids: readonly number[]) {
  const note = (id: number) => (id % 11 === 0 ? `"Zoë said ""${id}"",\nin 東京"` : `${NOTE} ${id}`);
  const lines = ids.map((id) => `${id},${id % 9973}.${10 + (id % 90)},2024-02-${10 + (id % 20)},${note(id)}\n`);
  return `id,amount,day,note\n${lines.join("")}`;
}

/** The same as rows. */
const ordersIn = (rows: number) => `
  select id, (id % 9973 || '.' || 10 + id % 90)::numeric as amount, date '2024-02-10' + id % 20 as day,
    case when id % 11 = 0 then 'Zoë said "' || id || e'",\\nin 東京' else '${NOTE} ' || id end as note
  from generate_series(1, ${rows}) as id`;

const isKept = (id: number) => id % 97 !== 0;
const digestOf = (rows: string) => `select count(*), sum(hashtextextended(kept::text, 0))::text from (${rows}) as kept`;

const ROUTES = {
  "S3 to PostgreSQL": { folderOf: s3Folder, readsFile: true, writesFile: false },
  "PostgreSQL to S3": { folderOf: s3Folder, readsFile: false, writesFile: true },
  "SFTP to SFTP": { folderOf: sftpFolder, readsFile: true, writesFile: true },
};

type Route = (typeof ROUTES)[keyof typeof ROUTES];

/** Where a launch stops itself. jobs/remote.js says how. */
interface Stop {
  readonly at: number | string;
  readonly delay: number;
  readonly signal: "SIGKILL" | "SIGSTOP";
}

/** Kills all along the rows, during restarts, and in each phase of the end. One more stop, late in the rows, is a freeze. */
function planStops({ writesFile }: Route, random: Random): Stop[] {
  const ending = writesFile
    ? [ROWS, "staging", "staged", "before seal", "publishing", "published", "cleaning up"]
    : [ROWS, "before step ends"];
  // A short plan keeps the upload and the publication.
  const late = KILLS >= 2 * ending.length ? ending : writesFile ? [ROWS, "publishing"] : ["before step ends"];
  const early = range(1, KILLS - late.length).map((nth, _, { length }) => {
    if (nth % 4 === 0) return writesFile && nth % 8 === 0 ? "staging" : "step claimed";
    return Math.ceil((0.7 * ROWS * (nth - random.below(100) / 100)) / length);
  });
  const kill = (at: Stop["at"]): Stop => ({ at, delay: random.below(20), signal: "SIGKILL" });
  return [...early.map(kill), { ...kill(0.8 * ROWS), signal: "SIGSTOP" }, ...late.map(kill)];
}

/** Gives each launch two faults, of each kind in turn. They are as likely among its first packets as in a long transfer. */
function faultsFrom(random: Random) {
  const kinds: Fault[] = ["cut", "unanswered", "stall"];
  const draw = () => 1 + random.below(2 ** random.below(Math.ceil(Math.log2(ROWS / 1000))));
  let [count, gaps] = [0, [] as number[]];
  return {
    renew: () => void (gaps = [draw(), draw()]),
    judge: () => {
      if (gaps[0] === undefined || --gaps[0] > 0) return undefined;
      gaps.shift();
      return kinds[count++ % kinds.length];
    },
  };
}

async function setUp({ folderOf, readsFile, writesFile }: Route, rows = ROWS) {
  const [folder, { url, query, column }] = await Promise.all([folderOf(), testDatabase("postgres")]);
  if (readsFile) await folder.put("in.csv", csvOf(range(1, rows)));
  else await query(`create table orders as ${ordersIn(rows)}; alter table orders add primary key (id)`);

  /** A run of the job with a result of its own, which reaches the store at `port`. */
  async function runOf(name: string, port = folder.port) {
    // It has no key, so a row that is written twice is there twice.
    if (!writesFile) await query(`create table ${name} as ${ordersIn(0)}`);
    const { url: root, env } = folder.through(port);
    const places = { FROM: readsFile ? `${root}/in.csv` : "orders", TO: writesFile ? `${root}/${name}.csv` : name };
    return {
      /** Each launch has an empty working directory and an empty one for temporary files, as in a new pod. */
      start: (stop?: Stop) =>
        startCli(["run", JOB, `name=${name}`, "--db", url, "--lease", stop?.signal === "SIGSTOP" ? "1s" : "1h"], {
          cwd: scratchDirectory(),
          env: { ...env, ...places, TMPDIR: scratchDirectory(), STOP: JSON.stringify(stop ?? {}) },
        }),
      result: async () =>
        writesFile ? hash("sha256", await folder.get(`${name}.csv`)) : query(digestOf(`select * from ${name}`)),
    };
  }
  const expected = writesFile
    ? hash("sha256", csvOf(range(1, rows).filter(isKept)))
    : await query(digestOf(`${ordersIn(rows)} where id % 97 <> 0`));
  const staged = () => column("select 1 from batch_output_segment union all select 1 from batch_staged_output");
  return { folder, runOf, expected, staged };
}

async function expectCompletion({ ended }: ReturnType<typeof startCli>) {
  const { code, stderr } = await ended;
  expect(code, stderr).toBe(0);
}

describeWith(GATEWAY, SERVER_URLS.postgres)("a job with no lasting disk", () => {
  describe.each(Object.entries(ROUTES))("from %s", (_name, route) => {
    test("ends as a clean run does, under kills, a freeze and a faulty proxy", { timeout: TIMEOUT }, async () => {
      const { folder, runOf, expected, staged } = await setUp(route);
      const names = route.readsFile ? ["in.csv"] : [];

      async function play(name: string, stops: readonly Stop[], port?: number, beforeLaunch?: () => void) {
        const run = await runOf(name, port);
        const start = (stop?: Stop) => (beforeLaunch?.(), run.start(stop));
        const frozen = [];
        for (const stop of stops) {
          const launch = start(stop);
          await launch.printed(/Stopping/);
          if (stop.signal === "SIGSTOP") frozen.push(launch);
          else expect(await launch.ended).toMatchObject({ signal: "SIGKILL" });
          if ((await folder.names()).includes(`${name}.csv`)) expect(await run.result()).toEqual(expected);
        }
        await expectCompletion(start());
        if (route.writesFile) names.push(`${name}.csv`);
        const outcome = async () => ({
          result: await run.result(),
          names: await folder.names(),
          staged: await staged(),
        });
        const right = { result: expected, names: names.toSorted(), staged: [] };
        expect(await outcome(), `the ${name} run`).toEqual(right);
        for (const owner of frozen) {
          beforeLaunch?.();
          const { code, stderr } = await owner.end("SIGCONT");
          expect(code, stderr).toBe(4);
          expect(await outcome(), `the ${name} run, after its frozen owner woke:\n${stderr}`).toEqual(right);
        }
      }

      const random = randomFrom(SEED);
      await play("clean", []);
      await play("killed", planStops(route, random));
      const { judge, renew } = faultsFrom(random);
      const { port, counts } = await transferProxy(folder.port, { judge });
      await play("cut", planStops(route, random), port, renew);
      expect(counts.faults).toBeGreaterThanOrEqual(KILLS);
    });
  });

  test("that wakes after a takeover removes the upload that it then begins, though its first try is cut", async () => {
    const { folder, runOf } = await setUp(ROUTES["PostgreSQL to S3"], 40_000);
    let cuts = 0;
    const { port, counts } = await transferProxy(folder.port, {
      judge: ({ bytes }) => (bytes.toString("latin1", 0, 7) === "DELETE " && cuts-- > 0 ? "cut" : undefined),
    });
    const run = await runOf("woken", port);
    const frozen = run.start({ at: "staging", delay: 0, signal: "SIGSTOP" });
    await frozen.printed(/Stopping/);
    await expectCompletion(run.start());

    cuts = 1;
    expect(await frozen.end("SIGCONT")).toMatchObject({ code: 4 });
    expect([counts.faults, await folder.names()]).toEqual([1, ["woken.csv"]]);
  });

  test("resumes at 90% of an object in S3 without downloading that again", async () => {
    const rows = 150_000;
    const { folder, runOf, expected } = await setUp(ROUTES["S3 to PostgreSQL"], rows);
    const { port, counts } = await transferProxy(folder.port);
    const run = await runOf("resumed", port);
    await run.start({ at: 0.9 * rows, delay: 0, signal: "SIGKILL" }).ended;
    const [first, size] = [counts.received, (await folder.get("in.csv")).length];

    await expectCompletion(run.start());
    expect(await run.result()).toEqual(expected);
    expect(first).toBeGreaterThan(0.9 * size);
    // It goes back by up to a mebibyte, to where its digest can go on.
    expect(counts.received - first).toBeLessThan(0.1 * size + 1.1 * 2 ** 20);
  });
});
