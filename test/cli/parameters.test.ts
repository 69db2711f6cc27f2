import { existsSync } from "node:fs";
import { inspect } from "node:util";
import { describe, expect, it } from "vitest";
import { testProject } from "../support/processes.ts";
import { taskletFile } from "./job-files.ts";

/** A job that prints its parameters, with their types. */
function projectWith(schema: string, options = "") {
  const print = 'console.log("params", (await import("node:util")).inspect(scope.params, { sorted: true }));';
  return testProject({ "job.js": `import { z } from "zod"; ${taskletFile(print, `params: ${schema}, ${options}`)}` });
}

/** Runs a job with each case as a parameter of its own, and expects the values that the cases give. */
async function expectValues(cases: [schema: string, texts: string | string[], value: unknown][]) {
  const { cli } = projectWith(`z.object({ ${cases.map(([schema], index) => `p${index}: ${schema}`).join(", ")} })`);
  const args = cases.flatMap(([, texts], index) => [texts].flat().map((text) => `p${index}=${text}`));
  const { stdout, stderr } = await cli(["run", "job.js", ...args]);
  const expected = Object.fromEntries(cases.map(([, , value], index) => [`p${index}`, value]));
  expect(stdout + stderr).toContain(inspect(expected, { sorted: true }));
}

describe("key=value", () => {
  it("stays text where the schema takes text", () =>
    expectValues([
      ["z.string()", "007", "007"],
      ["z.string()", "true", "true"],
      ["z.string()", "a=b, c", "a=b, c"],
      ["z.string()", "", ""],
      ["z.string().nullable()", "null", "null"],
      ["z.iso.date()", "2024-02-29", "2024-02-29"],
      ["z.enum(['1', '2'])", "2", "2"],
      ["z.any()", "12", "12"],
    ]));

  it("becomes the number, boolean, bigint or date that the schema takes", () =>
    expectValues([
      ["z.number()", "-1.5", -1.5],
      ["z.int().optional()", "12", 12],
      ["z.number().nullable()", "null", null],
      ["z.literal([1, 2])", "2", 2],
      ["z.union([z.literal('all'), z.number()])", "3", 3],
      ["z.boolean()", "false", false],
      ["z.coerce.boolean()", "false", false],
      ["z.coerce.boolean()", "0", false],
      ["z.preprocess(Boolean, z.any())", "false", false],
      ["z.bigint()", "9007199254740993", 9007199254740993n],
      ["z.bigint()", "1", 1n],
      ["z.date()", "2024-02-29", new Date("2024-02-29T00:00:00Z")],
      ["z.date()", "2024-02-29T09:00+09:00", new Date("2024-02-29T00:00:00Z")],
    ]));

  it("becomes a list or an object", () =>
    expectValues([
      ["z.array(z.string())", "a,b", ["a", "b"]],
      ["z.array(z.string())", ["a,b", "c"], ["a,b", "c"]],
      ["z.array(z.string())", '["a,b"]', ["a,b"]],
      ["z.array(z.string())", "", []],
      ["z.array(z.number())", "1", [1]],
      ["z.array(z.bigint()).optional()", "1,2", [1n, 2n]],
      ["z.array(z.date())", "2024-01-01", [new Date(Date.UTC(2024, 0))]],
      ["z.object({ a: z.number() })", '{"a":1}', { a: 1 }],
    ]));

  it("is refused as bad usage where the fields stand in place of their schema", async () => {
    const { code, stderr } = await projectWith("{ file: z.string() }").cli("run job.js file=a");
    expect(stderr).toContain("params must be one Standard Schema");
    expect(code).toBe(2);
  });

  it("is refused if it is undeclared, even by a schema that would hand it on", async () => {
    const jsonSchema = "{ input: () => ({ type: 'object', properties: { dry: { type: 'boolean' } } }) }";
    const standard = `{ version: 1, vendor: "own", validate: (value) => ({ value }), jsonSchema: ${jsonSchema} }`;
    const { stderr } = await projectWith(`{ "~standard": ${standard} }`).cli("run job.js dyr=true");
    expect(stderr).toContain('no parameter named "dyr". It takes: dry.');
  });

  it("is taken under any name by a schema that says so", async () => {
    expect((await projectWith("z.looseObject({})").cli("run job.js any=a")).stdout).toContain("{ any: 'a' }");
  });

  it("is typed by a schema that gives no JSON Schema", async () => {
    const validate =
      "(value) => typeof value.n === 'number' ? { value } : { issues: [{ message: 'no', path: [{ key: 'n' }] }] }";
    const { cli } = projectWith(`{ "~standard": { version: 1, vendor: "own", validate: ${validate} } }`);
    expect((await cli("run job.js n=5")).stdout).toContain("{ n: 5 }");
  });

  it.each([
    ["z.number()", "p=twelve", "expected number"],
    ["z.number()", "p=", "expected number"],
    ["z.number()", "p=9007199254740993", "expected number"],
    ["z.boolean()", "p=maybe", "expected boolean"],
    ["z.bigint().min(5n)", "p=1", "Too small"],
    ["z.date()", "p=2023-02-30", "takes a day"],
    ["z.coerce.date()", "p=2023-02-30", "takes a day that exists"],
    ["z.iso.date()", "p=0026-12-15", "takes a day that exists"],
    ["z.date()", "p=2024-01-01T10:00", "a time with its zone"],
    ["z.any()", "p=1 p=2 q=3", 'no parameter named "q". It takes: p'],
    ["z.string()", "--next", "p:"],
  ])("is refused by %s as %s", async (schema, args, message) => {
    const { cli, path } = projectWith(`z.object({ p: ${schema} })`);
    expect(await cli(`run job.js ${args}`)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
    expect(existsSync(path("batchwright.db"))).toBe(false);
  });

  it("names one instance whatever its order, its spelling or the time zone", async () => {
    const { cli } = projectWith("z.object({ n: z.number(), day: z.date() })");
    expect(await cli("run job.js n=1 day=2024-01-01", { env: { TZ: "Asia/Tokyo" } })).toMatchObject({ code: 0 });
    expect(await cli("run job.js day=2024-01-01T00:00Z n=1.0", { env: { TZ: "UTC" } })).toMatchObject({ code: 3 });
  });
});

it("lists a job's parameters under --help, and runs nothing", async () => {
  const { cli, path } = projectWith(
    `z.object({ file: z.string().describe("What to load"), mode: z.enum(["a", "b"]).default("a"), ids: z.array(z.int()).optional() })`,
    'nonIdentifying: ["mode"],',
  );
  const { code, stdout } = await cli("run job.js --help");
  expect(code).toBe(0);
  expect(stdout).toMatch(/file=<string> +What to load \(required\)/);
  expect(stdout).toMatch(/mode=<a\|b> +\(default "a", not identifying\)/);
  expect(stdout).toMatch(/ids=<integer,…> +\(optional\)/);
  expect(existsSync(path("batchwright.db"))).toBe(false);
});
