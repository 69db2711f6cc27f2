import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import {
  iterableReader,
  job,
  JobInstanceAlreadyCompleteError,
  JobLauncher,
  jobStep,
  pagedReader,
  partitioned,
  proceed,
  repositorySchema,
  step,
  tasklet,
  ValidationError,
  type Job,
} from "batchwright";
import {
  csvReader,
  csvWriter,
  field,
  fixedWidthReader,
  matchReader,
  regexReader,
  splitWriter,
  total,
} from "batchwright/files";
import { openTelemetry } from "batchwright/operations";
import { createHandler } from "batchwright/server";
import { tableReader, tableWriter } from "batchwright/sql";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { jobFile } from "../cli/job-files.ts";
import { failureOf, insertItems, testBatch } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory, type Dialect } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const whole = (value: unknown) => inspect(value, { depth: null, maxArrayLength: null, maxStringLength: null });

/** Runs a job that fails, and gives all that can be seen of it afterwards, as text. */
async function traces(dialect: Dialect, failing: Job, params: Record<string, unknown> = {}) {
  const exporter = new InMemorySpanExporter();
  const tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  const batch = await testBatch(dialect, { listeners: [await openTelemetry({ tracerProvider })] });
  const error = await failureOf(batch.launcher.run(failing, params));

  const handler = createHandler({ repository: batch.repository, token: false });
  let api = "";
  for (const path of ["", "/1", "/1/rejects", "/1/rejects.csv", "/1/partitions", "/1/log", "/1/reject-reasons"]) {
    const response = await handler(new Request(`http://localhost/api/executions${path}`));
    expect(response.status, path).toBe(200);
    api += await response.text();
  }
  const tables: Record<string, string> = {};
  for (const [, name = ""] of repositorySchema(dialect).matchAll(/CREATE TABLE (\w+) \(/g)) {
    tables[name] = whole(await batch.query(`select * from ${name}`));
  }
  const spans = whole(
    exporter.getFinishedSpans().map(({ attributes, events, status }) => [attributes, events, status]),
  );
  return { ...batch, error, api, tables, spans, log: whole(batch.logged) };
}

function inputFile(text: string) {
  const path = join(scratchDirectory(), "in.txt");
  writeFileSync(path, text);
  return path;
}

/** Each `#` stands for a marker of its own. */
const FORMS = [
  "postgres://app:#@db.example/sales",
  "redis://:#@cache.example",
  "https://#@git.example/repo",
  "https://#:x-oauth-basic@git.example/repo",
  "https://partner.example/x?access_token=#&page=2",
  "https://partner.example/x?api_key=#",
  "https://partner.example/x?key=#",
  "https://partner.example/x?client_secret=#%2B%3D",
  "https://blob.example/c/f.csv?sv=2024&sig=#",
  "https://s3.example/f?X-Amz-Credential=#&X-Amz-Signature=#",
  "Server=db;Uid=sa;Pwd=#",
  "Server=db;Password=two #;Encrypt=true",
  "Driver={x};PWD={#;#}",
  "AccountName=a;AccountKey=#==;EndpointSuffix=example",
  "password=# host=db",
  "host=db password='# #'",
  "jdbc:sqlserver://db;password=#",
  "jdbc:oracle:thin:scott/#@db:1521/x",
  "app:#@tcp(db:3306)/sales",
  "Bearer #",
  '{"client_secret":"#"}',
];

onEachDatabase("credentials", (dialect) => {
  test("reach no log, span, answer or table, in whatever form and place", async () => {
    vi.stubEnv("DECLARED_KEY", "MARKER-declared");
    vi.stubEnv("SALES_URL", "mysql://app:MARKER-environment@db.example/sales");
    onTestFinished(() => void vi.unstubAllEnvs());
    let count = 100;
    const forms = FORMS.map((form, at) => [`form${at}`, form.replaceAll("#", () => `MARKER${count++}abcdef`)]);
    const params = {
      ...Object.fromEntries(forms),
      short: "postgres://app:MARKER@db.example/other",
      dbPassword: "MARKER-password",
      apiToken: "MARKER-token",
      settings: { login: { password: "MARKER-nested" } },
    };
    const careless = job("careless", {
      secrets: { declared: "DECLARED_KEY" },
      steps: ({ declared, ...given }) => {
        const all = { ...given, sales: process.env.SALES_URL };
        const texts = [declared, ...Object.values(all)].map((each) =>
          typeof each === "string" ? each : JSON.stringify(each),
        );
        const text = texts.join("\n");
        const reader = {
          open: (position: unknown) => ({
            read: () => (position ? null : { records: [(position = all)], origin: () => ({ source: text }) }),
            position: () => position,
          }),
        };
        return [
          tasklet("keep", ({ context, jobContext, log }) => {
            context.set("all", all);
            jobContext.set("all", all);
            log.info(text, { all });
          }),
          partitioned("each", { by: () => ({ north: all }), step: () => tasklet("part", () => {}) }),
          step("skip", { skip: { limit: 1 } })
            .read(reader)
            .write(() => Promise.reject(new ValidationError(text))),
          tasklet("fail", () => Promise.reject(new Error(text, { cause: new Error(text) }))),
        ];
      },
    });

    const { log, spans, api, tables } = await traces(dialect, careless, params);

    for (const [place, text] of Object.entries({ log, spans, api, ...tables }))
      expect(text, place).not.toContain("MARKER");
    const { BATCH_CHECKPOINT, BATCH_STEP_PARTITION, BATCH_REJECT, BATCH_FAILURE, BATCH_JOB_EXECUTION_PARAMS } = tables;
    const written = [
      log,
      spans,
      api,
      BATCH_CHECKPOINT,
      BATCH_STEP_PARTITION,
      BATCH_REJECT,
      BATCH_FAILURE,
      BATCH_JOB_EXECUTION_PARAMS,
    ];
    for (const text of written) expect(text).toContain("Server=db;Uid=sa;Pwd=***");
  });

  test("that the job has fetched are refused by contexts, positions and plans, and reach none of those either", async () => {
    const fetched = [
      "https://partner.example/x?page=2&token=MARKER1abcdef",
      "https://partner.example/x?code=MARKER2abcdef",
      { login: { user: "app", password: "MARKER3" } },
      [new Map([["accessToken", "MARKER4"]])],
    ];
    const on = { FAILED: [proceed()] };
    const steps = [
      ...fetched.flatMap((value, at) => [
        tasklet(`context${at}`, ({ context, log }) => (log.info("Got", { value }), context.set("kept", value)), { on }),
        step(`cursor${at}`, { chunkSize: 1, on })
          .read(pagedReader((cursor) => ({ items: [1], next: cursor ? null : value })))
          .write(() => {}),
        partitioned(`plan${at}`, { by: () => ({ north: value }), step: () => tasklet("part", () => {}), on }),
      ]),
      tasklet("named", ({ jobContext }) => jobContext.set("password", "MARKER5")),
    ];

    const { log, spans, api, tables, error } = await traces(dialect, job("fetching", { steps }));

    for (const [place, text] of Object.entries({ log, spans, api, ...tables }))
      expect(text, place).not.toContain("MARKER");
    expect(error.execution.steps.map(({ exitStatus }) => exitStatus.description)).toEqual(
      steps.map(() => expect.stringMatching(/Cannot store the credential .* If it is no credential/)),
    );
  });
});

describe("a credential in a context, a position or a plan", () => {
  const JOB = jobFile(`import { partitioned } from "batchwright";
  export default job("pull", { steps: ({ url }) => [
    tasklet("keep", ({ jobContext }) => jobContext.set("source", url)),
    partitioned("each", { by: () => ({ north: url }), step: (planned) => step("pull", { chunkSize: 1 })
      .read({ open: (at = { page: 0, url }) => ({ read: () => (at.page < 2 ? { records: [(at = { ...at, page: at.page + 1 })] } : null), position: () => at }) })
      .write(([{ page, url }], { jobContext }) => {
        if (page === 2 && process.env.KILL) process.kill(process.pid, "SIGKILL");
        if (page === 2) console.log("seen", [url, planned, jobContext.get("source")].map((each) => [...each].reverse().join("")).join(" "));
      }) }),
  ] });`);
  const seen = (stdout: string) =>
    /seen (.*)/
      .exec(stdout)?.[1]
      ?.split(" ")
      .map((each) => each.split("").toReversed().join(""));

  test.each([
    ["the same token", "https://x.example/?sig=abc%2Fdef12345", "https://x.example/?sig=abc%2Fdef12345"],
    [
      "a password that has been changed",
      "postgres://app:old@db.example/x",
      "postgres://app:renewed-password@db.example/x",
    ],
  ])("is put back after a kill, from a command with %s", async (_, first, second) => {
    const { cli } = testProject({ "job.js": JOB });
    expect(await cli(`run job.js url=${first}`, { env: { KILL: "1" } })).toMatchObject({ signal: "SIGKILL" });
    expect((await cli("restart 1")).stderr).toContain('a password or a token in "url", which was not stored');

    expect(seen((await cli(`run job.js url=${second}`)).stdout)).toEqual([second, second, second]);
  });

  test("is asked for by a restart whose environment no longer has it", async () => {
    const { cli } = testProject({ "job.js": JOB.replace("({ url })", "(_, url = process.env.FEED)") });
    const FEED = "https://x.example/?access_token=abcdef12345";
    await cli("run job.js", { env: { KILL: "1", FEED } });

    expect((await cli("run job.js", { env: { FEED: "https://x.example/" } })).stderr).toContain(
      "this process has not been given it",
    );
    expect(seen((await cli("run job.js", { env: { FEED } })).stdout)).toEqual([FEED, FEED, FEED]);
  });

  test("is refused if no restart could have it, unlike a cursor", async () => {
    const { launcher } = await testBatch("sqlite");
    const keep = (name: string, url: string) =>
      job(name, { steps: [tasklet("keep", ({ context }) => context.set("next", url))] });

    await expect(launcher.run(keep("a", "https://x.example/?access_token=fetched123"))).rejects.toThrow(
      /"next".*take it from a parameter/,
    );
    const { steps } = await launcher.run(keep("b", "https://x.example/?page_token=abc123"));
    expect(steps[0]?.context.get("next")).toBe("https://x.example/?page_token=abc123");
  });

  test("is not seen in data that only has such a name", async () => {
    const { launcher } = await testBatch("sqlite");
    const data = [
      { token: "USDC", authorization: "A12345", credentials: "include" },
      { key: "2026/03/orders-0001.csv", code: "GB00B03MLX29", nextPageToken: "CiAKGjBpNDd2Nmp2Zml2" },
      "https://prices.example/?token=ETH&page=2",
    ];
    const keep = tasklet("keep", ({ context }) => context.set("data", data));

    const { steps } = await launcher.run(job("data", { steps: [keep] }));
    expect(steps[0]?.context.get("data")).toEqual(data);
  });

  test.each<[string, (name: string, token: string) => unknown]>([
    ["an object", (name, token) => ({ [name]: token })],
    ["a URL", (name, token) => `https://x.example/?${name}=${token}`],
  ])("does not hold up a paged step that release 0.1.0 began with %s for a cursor", async (kind, cursorOf) => {
    const { launcher, query } = await testBatch("sqlite");
    const written: number[] = [];
    const pull = (name: string, failsAt?: number) => {
      const pages = pagedReader<number, unknown>((cursor) => {
        const page = Number(/page-(\d)/.exec(JSON.stringify(cursor ?? ""))?.[1] ?? 0);
        if (page === failsAt) throw new Error("The service is down.");
        return { items: [page], next: page < 4 ? cursorOf(name, `opaque-${kind.length}-page-${page + 1}`) : null };
      });
      const pulling = step("pull", { chunkSize: 1 }).read(pages);
      return job("pull", { steps: [pulling.write((items) => void written.push(...items))] });
    };
    await failureOf(launcher.run(pull("taken", 2)));
    await query("update batch_checkpoint set state = replace(state, 'taken=', 'token=')");
    await query(`update batch_checkpoint set state = replace(state, '{"taken":', '{"token":')`);
    await launcher.run(pull("token"));

    expect(written).toEqual([0, 1, 2, 3, 4]);
  });

  test("is put back under its name from the environment", async () => {
    const { launcher, query } = await testBatch("sqlite");
    vi.stubEnv("PARTNER_LOGIN", "MARKER-from-the-environment");
    onTestFinished(() => void vi.unstubAllEnvs());
    const found: unknown[] = [];
    const login = job("login", {
      steps: [
        tasklet("keep", ({ jobContext }) => jobContext.set("login", { password: process.env.PARTNER_LOGIN })),
        tasklet("use", ({ jobContext }) => expect(found.push(jobContext.get("login"))).toBe(2)),
      ],
    });
    await failureOf(launcher.run(login));
    await launcher.run(login);

    expect(found[1]).toEqual({ password: "MARKER-from-the-environment" });
    expect(whole(await query("select * from batch_job_execution_context"))).not.toContain("MARKER");
  });

  test("is not seen in a record's key", async () => {
    const { launcher } = await testBatch("sqlite");
    const fill = tasklet("fill", async ({ tx }) => {
      await tx.sql`create table notes (note text not null primary key, kind text)`;
      await tx.sql`insert into notes values ('POS signature=OK', 'secret=no'), ('https://bob@x.example/', 'secret=no')`;
    });
    const directory = scratchDirectory();
    const copy = step("copy", { chunkSize: 1 })
      .read(tableReader("notes", { key: ["note"] }))
      .write(splitWriter({ by: "kind", to: (name) => csvWriter(join(directory, name)) }));
    const { steps } = await launcher.run(job("notes", { steps: [fill, copy] }));
    expect(steps[1]?.written).toBe(2);
  });

  test("leaves two tokens two instances", async () => {
    const { launcher } = await testBatch("sqlite");
    const pull = job("pull", { steps: [tasklet("pull", () => {})] });
    const run = async (token: string) =>
      (await launcher.run(pull, { url: `https://x.example/?api_key=${token}` })).instance.id;
    expect([await run("first"), await run("second")]).toEqual([1, 2]);
  });
});

onEachDatabase("a launch whose credential has changed", (dialect) => {
  async function setUp() {
    const batch = await testBatch(dialect);
    const run = (url: string, failAt?: number, onMismatch?: "adopt") => {
      const load = step("load", { chunkSize: 1 })
        .read(iterableReader(() => [1, 2]))
        .process((n) => (n === failAt ? Promise.reject(new Error("401")) : n))
        .write(insertItems);
      return new JobLauncher(batch.repository, { log() {}, onMismatch }).run(job("pull", { steps: [load] }), { url });
    };
    return { ...batch, run };
  }

  test("is the same work if that is a password", async () => {
    const { run, items } = await setUp();
    await failureOf(run("Server=db;Pwd=first", 2));
    await run("Server=db;Pwd=second");
    await expect(run("Server=db;Pwd=third")).rejects.toThrow(JobInstanceAlreadyCompleteError);
    expect(await items()).toEqual([1, 2]);
  });

  test("is refused for a token while the earlier work is half done, unless it adopts that", async () => {
    const { run, items } = await setUp();
    await failureOf(run("https://x.example/?api_key=mistyped", 1));
    await failureOf(run("https://x.example/?api_key=expired", 2));
    await expect(run("https://x.example/?api_key=renewed")).rejects.toThrow("--on-mismatch adopt");
    await run("https://x.example/?api_key=renewed", undefined, "adopt");
    await expect(run("https://x.example/?api_key=renewed")).rejects.toThrow(JobInstanceAlreadyCompleteError);
    expect(await items()).toEqual([1, 2]);
  });
});

onEachDatabase("a record that a database refuses", (dialect) => {
  test("is named by its place in logs and spans, and shown by the API", async () => {
    const path = inputFile(`n\n1\nO'Hara "4111"\n`);
    const create = tasklet("create", async ({ tx }) => {
      await tx.sql`create table strict_items (n integer check (n < 5))`;
    });
    const load = step("load")
      .read(csvReader(path, { separator: ";" }))
      .write(tableWriter("strict_items"));

    const { log, spans, api } = await traces(dialect, job("load", { steps: [create, load] }));

    expect(log + spans).not.toMatch(/Hara|4111/);
    for (const text of [log, spans]) expect(text).toContain("in.txt:3");
    expect(api).toContain("Hara");
  });
});

describe("a record that a processor quotes", () => {
  const refusing = (options = {}) =>
    step("load", options)
      .read(iterableReader(() => [{ name: "Zebedee" }, { name: "Zachary" }]))
      .process(({ name }) => Promise.reject(new ValidationError(`No account for ${name}`)))
      .write(() => {});

  test.each([
    ["retried", () => refusing({ retry: { attempts: 2, on: Error, backoff: "1ms" } })],
    ["past the skip limit", () => refusing({ skip: { limit: 1 } })],
    ["in a partition", () => partitioned("each", { by: () => ({ north: 1 }), step: () => refusing() })],
    ["in a nested job", () => jobStep("nested", job("inner", { steps: [refusing()] }))],
  ])("stays out of logs and spans when it is %s", async (_, make) => {
    const { log, spans } = await traces("sqlite", job("load", { steps: [make()] }));
    expect(log + spans).not.toMatch(/Zebedee|Zachary/);
    expect(spans).toContain("No account for ***");
  });
});

describe("a sensitive field", () => {
  const fields = {
    id: field.integer({ width: 2 }),
    card: field.bigint({ width: 8 }).sensitive(),
    city: field.text({ width: 4 }),
  };
  const csv =
    'id,card,city\n1,"4,111,001",Oslo\nx,41110002,Oslo\n3,4111x003,Oslo\n4,Oslo,41110004,\n5,"41110005"x,Oslo\n6,41110006,Rome\n';
  const fixed = " 141110001Oslo\n x41110002Oslo\n 34111x003Oslo\n441110004Oslo\n41110005      Oslo\n 641110006Rome\n";

  test.each([
    ["CSV", () => csvReader(inputFile(csv), { fields }), ['1,"***",Oslo', "x,***,Oslo", "3,***,Oslo", "***", "***"]],
    [
      "fixed width",
      () => fixedWidthReader(inputFile(fixed), { fields }),
      [" 1***Oslo", " x***Oslo", " 3***Oslo", "***", "***"],
    ],
    [
      "regex lines",
      () => regexReader(inputFile(fixed), { pattern: /^ (?<id>.)(?<card>.{8})(?<city>.{4})$/, fields }),
      ["***", "***", "***", "***", "***"],
    ],
  ])("of %s is masked wherever it is shown, and kept in the reject's text", async (_, reader, masked) => {
    const load = step("load", { chunkSize: 1, skip: { limit: 5 } })
      .read(reader())
      .process(({ card, city }) => ({ account: String(card), city }))
      .write((items) => Promise.reject(new ValidationError(`Closed: ${items[0]?.account}`)));

    const { log, spans, api, tables, error, explorer } = await traces("sqlite", job("load", { steps: [load] }));

    const { BATCH_REJECT: _rejects, ...others } = tables;
    const shown = { log, spans, api, error: error.message + whole(error.execution), ...others };
    for (const [place, text] of Object.entries(shown)) expect(text, place).not.toMatch(/4,?111[x,]?00/);
    const { items } = await explorer.rejects(1);
    expect(items.map((reject) => reject.masked)).toEqual(masked);
    expect(items.map(({ raw }) => raw)).toEqual(Array(5).fill(expect.stringMatching(/4,?111[x,]?00/)));
  });

  test("is masked in what a processor has made of it, in a reject and in a failure", async () => {
    const load = step("load", { chunkSize: 1, skip: { limit: 1 } })
      .read(csvReader(inputFile("id,card,city\n1,41110001,Oslo\n2,41110002,Rome\n"), { fields }))
      .process(({ id, card, city }) => ({ id, account: `4111 ${String(card).slice(4)}`, town: city.toUpperCase() }))
      .write(() => Promise.reject(new ValidationError("Closed.")));

    const { error, explorer } = await traces("sqlite", job("load", { steps: [load] }));

    expect((await explorer.rejects(1)).items.map(({ item }) => item)).toEqual([
      { id: 1, account: "***", town: "OSLO" },
    ]);
    expect(error.execution.failures[0]?.item).toBe('{"id":2,"account":"***","town":"ROME"}');
  });

  test.each([
    ["are right", "H,41110001", "T,41110002", "Down."],
    ["have another value", "H,41110009", "T,41110002", "account is"],
    ["have another total", "H,41110001", "T,41110009", "sum is *** in the trailer"],
    ["cannot be read", "H,41110001", "T,41110002x", "the trailer cannot be read"],
    ["have a wrong prefix", "H,41110001", "X,41110002", "Step"],
  ])("is masked in a header record and a trailer that %s", async (_, first, last, said) => {
    const reader = csvReader(inputFile(`${first}\n20555001\n20555001\n${last}\n`), {
      header: false,
      fields: { n: field.integer() },
      headerRecord: { prefix: "H", fields: { account: field.text().sensitive() }, values: { account: "41110001" } },
      trailer: { prefix: "T", fields: { sum: field.integer().sensitive() }, totals: { sum: total.sum("n") } },
    });
    const load = step("load", { chunkSize: 1 })
      .read(reader)
      .write((_items, { context }) => expect(context.get("headerRecord")).toEqual({ account: "41110001" }));
    const fail = tasklet("fail", () => Promise.reject(new Error("Down.")));

    const { log, spans, api, error } = await traces("sqlite", job("load", { steps: [load, fail] }));

    expect(error.message).toContain(said);
    expect(log + spans + api + error.message + whole(error.execution)).not.toContain("411100");
  });

  test("is masked in a group, and in a batch that fails whole", async () => {
    const path = inputFile("id,card,city\n1,41110001,Oslo\n1,41110002,Oslo\n2,41110003,Rome\n");
    const refuse = (items: unknown) => Promise.reject(new Error(whole(items)));
    const grouped = step("load", { chunkSize: 1 })
      .read(csvReader(path, { fields }))
      .groupBy(({ id }) => id)
      .write(refuse);
    for (const load of [grouped, step("load").read(csvReader(path, { fields })).write(refuse)]) {
      const { log, spans, api } = await traces("sqlite", job("load", { steps: [load] }));
      expect(log + spans + api).not.toContain("411100");
      expect(api).toContain("card: ***");
    }
  });

  test("is masked in a match, whichever side has it", async () => {
    const cards = csvReader(inputFile("id,card,city\n1,41110001,Oslo\n"), { fields });
    const [other, by] = [csvReader(inputFile("id,n\n1,2\n")), [{ number: "id" }]];
    for (const options of [
      { left: cards, right: other },
      { left: other, right: cards, append: { card: "pan" } },
    ]) {
      const load = step("load")
        .read(matchReader({ ...options, by }))
        .write((items) => Promise.reject(new Error(whole(items))));
      const { log, spans, api } = await traces("sqlite", job("load", { steps: [load] }));
      expect(log + spans + api).not.toContain("411100");
      expect(api).toMatch(/(card|pan): \*\*\*/);
    }
  });

  test("is masked by the command, also in a file that lacks its header, and exported as it is", async () => {
    const text = jobFile(`export default job("load", { steps: ({ file }) => [step("load", { skip: { limit: 1 } })
      .read(csvReader(file, { fields: { card: field.text({ sensitive: true }).optional(), n: field.integer() } })).write(() => {})] });`);
    const { cli, path } = testProject({ "job.js": text, "a.csv": "card,n\n41110001,x\n", "b.csv": "41110002,1\n" });
    const outputs = [];
    for (const command of [
      "run job.js file=a.csv",
      "run job.js file=b.csv",
      "rejects 1",
      "rejects 1 --json --export out.csv",
    ]) {
      outputs.push(await cli(command));
    }

    expect(whole(outputs)).not.toContain("411100");
    expect(outputs[1]?.stderr).toContain("the header has no column");
    expect(outputs[2]?.stdout).toContain("***,x");
    expect(readFileSync(path("out.csv"), "utf8")).toBe("card,n\n41110001,x\n");
  });
});
