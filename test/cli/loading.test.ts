import { build } from "esbuild";
import { describe, expect, it } from "vitest";
import { testProject } from "../support/processes.ts";

const tsconfig = (compilerOptions: object) => JSON.stringify({ compilerOptions });

const printing = (head: string, value: string) => `import { job, tasklet } from "batchwright"; ${head}
  export default job("j", { steps: [tasklet("t", () => console.log("is " + JSON.stringify(${value})))] });`;

describe("a job's tsconfig.json", () => {
  it("gives decorators their metadata, maps paths, and leaves a failure on its line", async () => {
    const { cli, path } = testProject({
      "package.json": "{}",
      "base.json": tsconfig({ experimentalDecorators: true, emitDecoratorMetadata: true, target: "es2021" }),
      "tsconfig.json":
        '{ "extends": "./base.json", /* A comment. */ "compilerOptions": { "paths": { "@app/*": ["./src/*"] } } }',
      "src/user.ts": `import { Column, Entity, OneToMany, PrimaryColumn } from "typeorm";
        import { Order } from "@app/order";
        @Entity() export class User {
          @PrimaryColumn() id!: number;
          @Column() email!: string;
          @OneToMany(() => Order, (order) => order.user) orders!: Order[];
          refuse(): never {

            throw new Error("refused " + JSON.stringify(this) + Object.keys(this));
          }
        }`,
      "src/order.ts": `import { Entity, ManyToOne, PrimaryColumn } from "typeorm";
        import { User } from "@app/user";
        @Entity() export class Order { @PrimaryColumn() id!: number; @ManyToOne(() => User) user!: User }`,
      "job.ts": `import { job, tasklet } from "batchwright";
        import { DataSource } from "typeorm";
        import { User } from "@app/user";
        import { Order } from "@app/order";
        const options = { database: ":memory:", entities: [User, Order], synchronize: true };
        const { manager } = await new DataSource({ type: "better-sqlite3", ...options }).initialize();
        await manager.insert(User, { id: 1, email: "a@example.com" });
        export default job("j", { steps: [tasklet("t", async () => (await manager.findOneByOrFail(User, {})).refuse())] });`,
    });

    const { stderr } = await cli("run job.ts");

    expect(stderr).toContain('refused {"id":1,"email":"a@example.com"}id,email\n');
    expect(stderr).toContain(`${path("src/user.ts")}:9:`);
  });

  it("chooses the kind of decorator, also for a file that is in the cache", async () => {
    const head = `let got; const mark = (_: unknown, second: unknown) => void (got = typeof second);
      class A {
        @mark method() {}
      }`;
    const { cli, write } = testProject({ "job.ts": printing(head, "got") });
    expect((await cli("run job.ts --next")).stdout).toContain('is "object"');

    write("tsconfig.json", tsconfig({ experimentalDecorators: true }));
    expect((await cli("run job.ts --next")).stdout).toContain('is "string"');

    write("tsconfig.json", '{ "extends": "@tsconfig/not-installed" }');
    expect(await cli("run job.ts --next")).toMatchObject({ code: 2, stderr: expect.stringContaining("not-installed") });
    write("job.ts", printing("", "1"));
    expect((await cli("run job.ts --next")).stdout).toContain("is 1");
  });

  it("lets a CommonJS project import as it does after tsc", async () => {
    const head = `import { computed } from "./hidden.cjs"; import compiled from "./compiled.cjs"; import { BatchError } from "batchwright";
      import required = require("batchwright"); class Compiled {}`;
    const { cli } = testProject({
      "package.json": "{}",
      "tsconfig.json": tsconfig({ module: "commonjs", target: "es2021" }),
      "hidden.cjs": 'module.exports = Object.fromEntries([["computed", 1]]);',
      "compiled.cjs": 'Object.defineProperty(exports, "__esModule", { value: true }); exports.default = 2;',
      "job.ts": printing(head, "[computed, compiled, required.BatchError === BatchError]"),
    });
    const { stdout, stderr } = await cli("run job.ts");
    expect(stdout + stderr).toContain("is [1,2,true]");
  });
});

it("a CommonJS module exports jobs to the command and to its threads", async () => {
  const { cli } = testProject({
    "job.cjs": `const { iterableReader, job, step } = require("batchwright");
      const where = step("s", { threads: 1 }).read(iterableReader(() => [1])).process(() => require("worker_threads").isMainThread);
      Object.defineProperty(exports, "__esModule", { value: true });
      exports.default = job("j", { module: __filename, steps: [where.write((all) => console.log("is", ...all))] });
      exports.other = job("other", { steps: [] });`,
  });
  expect(await cli("run job.cjs")).toMatchObject({ code: 0, stdout: expect.stringContaining("is false") });
});

it("--env-file sets the repository and the job's variables, below the environment", async () => {
  const { cli, json } = testProject({
    "a.env": "BATCHWRIGHT_DB=sqlite:named.db\nA=a\nB=a\nC=a",
    "b.env": '# Later.\nB="b b"',
    "job.mjs": printing("const { A, B, C } = process.env;", "[A, B, C]"),
  });

  const { stdout } = await cli("run job.mjs --env-file a.env --env-file=b.env", { env: { C: "given" } });

  expect(stdout).toContain('is ["a","b b","given"]');
  expect(await json("show 1 --db sqlite:named.db")).toMatchObject({ status: "COMPLETED" });
  expect(await cli("list --env-file none.env")).toMatchObject({ stderr: expect.stringContaining("none.env") });
});

it("the command refuses a bundle that holds a second Batchwright, and runs one that leaves it out", async () => {
  const { cli, path } = testProject({ "job.js": printing("", "1") });
  const options = { entryPoints: [path("job.js")], bundle: true, platform: "node" } as const;
  await build({ ...options, outfile: path("whole.cjs"), logLevel: "silent" });
  await build({ ...options, outfile: path("apart.cjs"), external: ["batchwright"] });

  expect(await cli("run whole.cjs")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--external:batchwright"),
  });
  expect((await cli("run apart.cjs")).stdout).toContain("is 1");
});

it("the command runs a job that is a copy of another under a new name", async () => {
  const source = `${printing("", "1").replace("export default", "const first =")} export default { ...first, name: "b" };`;
  expect((await testProject({ "job.mjs": source }).cli("run job.mjs")).stdout).toContain("is 1");
});
