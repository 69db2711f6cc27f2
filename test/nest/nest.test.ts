import { Inject, Module, SetMetadata, type DynamicModule } from "@nestjs/common";
import { APP_GUARD, NestFactory, Reflector, type AbstractHttpAdapter } from "@nestjs/core";
import { ExpressAdapter } from "@nestjs/platform-express";
import { FastifyAdapter } from "@nestjs/platform-fastify";
import { job, JobExplorer, JobLauncher, step, tasklet } from "batchwright";
import { BatchwrightModule } from "batchwright/nest";
import { expect, onTestFinished, test } from "vitest";
import { gate } from "../operations/local-runner.ts";
import { numbers, range } from "../support/batch.ts";
import { testDatabase } from "../support/databases.ts";

async function create(metadata: Omit<DynamicModule, "module">, platform: AbstractHttpAdapter = new ExpressAdapter()) {
  // oxlint-disable-next-line no-extraneous-class
  class AppModule {}
  Module(metadata)(AppModule);
  const app = await NestFactory.create(AppModule, platform, { logger: false, abortOnError: false });
  onTestFinished(() => app.close());
  return app;
}

test("a job is made from providers, stops before any of them ends, and resumes when all have started", async () => {
  const { url } = await testDatabase("sqlite");
  const [reached, release] = [gate(), gate()];
  const written: number[] = [];

  // In the root module, whose hooks Nest would call last at the start and first at the end.
  class Ledger {
    isOpen = false;
    async onApplicationBootstrap() {
      await new Promise(setImmediate);
      this.isOpen = true;
    }
    onModuleDestroy() {
      this.isOpen = false;
    }
    add(items: readonly number[]) {
      if (!this.isOpen) throw new Error("The ledger is closed.");
      written.push(...items);
    }
  }
  class Billing {
    readonly job;
    readonly launch;
    constructor(ledger: Ledger, launcher: JobLauncher) {
      const bill = step("bill", { chunkSize: 2 })
        .read(numbers(10))
        .process(async (n) => (n === 3 && (reached.open(), await release.opened), n));
      this.job = job("billing", { steps: [bill.write((items) => ledger.add(items))] });
      this.launch = (params = {}) => launcher.start(this.job, params);
    }
  }
  for (const [index, token] of [Ledger, JobLauncher].entries()) Inject(token)(Billing, undefined, index);
  const start = async () => {
    const useFactory = (repository: string) => ({ repository, stopTimeout: "1m" as const });
    // oxlint-disable-next-line no-extraneous-class
    const config = { module: class Config {}, providers: [{ provide: "URL", useValue: url }], exports: ["URL"] };
    const batch = BatchwrightModule.forRootAsync({ imports: [config], inject: ["URL"], useFactory, jobs: [Billing] });
    return (await create({ imports: [batch], providers: [Ledger, Billing] })).init();
  };

  const first = await start();
  const { executionId } = await first.get(Billing).launch();
  await reached.opened;
  const closing = first.close();
  const refusal = () =>
    first
      .get(Billing)
      .launch()
      .catch(({ code }) => code);
  await expect.poll(refusal).toBe("SHUTTING_DOWN");
  release.open();
  await closing;
  expect(written).toEqual(range(1, 4));

  const explorer = (await start()).get(JobExplorer);
  await expect.poll(() => explorer.progress(executionId)).toMatchObject({ isOver: true });
  expect((await explorer.executions()).items.map(({ status }) => status)).toEqual(["COMPLETED", "STOPPED"]);
  expect(written).toEqual(range(1, 10));
});

test.each([
  ["Express", () => new ExpressAdapter()],
  ["Fastify", () => new FastifyAdapter()],
])(
  "on %s the dashboard is behind the global guards and its own, under the application's prefix",
  async (_, platform) => {
    const { url: repository } = await testDatabase("sqlite");
    const ran: unknown[] = [];
    const headersOf = (context) => context.switchToHttp().getRequest().headers;
    const hasRole = {
      canActivate: (context) => headersOf(context).role === new Reflector().get("role", context.getClass()),
    };
    const dashboard = { path: "admin/batch", guards: [hasRole], decorators: [SetMetadata("role", "admin")] };
    const app = await create(
      {
        imports: [BatchwrightModule.forRoot({ repository, dashboard, jobs: ["JOB"] })],
        providers: [
          { provide: APP_GUARD, useValue: { canActivate: (context) => "user" in headersOf(context) } },
          { provide: "JOB", useValue: job("j", { steps: [tasklet("t", ({ params }) => void ran.push(params))] }) },
        ],
      },
      platform(),
    );
    await app.setGlobalPrefix("api").listen(0, "127.0.0.1");
    const base = `${await app.getUrl()}/api/admin/batch`;
    const admin = { user: "u", role: "admin" };
    const launch = (headers: object) =>
      fetch(`${base}/api/executions`, {
        method: "POST",
        headers: { ...headers, "content-type": "application/json" },
        body: JSON.stringify({ job: "j", parameters: { name: "é" } }),
      });

    for (const headers of [{ user: "u" }, { role: "admin" }]) {
      const answers = [launch(headers), ...["", "/", "/api/overview"].map((path) => fetch(base + path, { headers }))];
      expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([403, 403, 403, 403]);
    }
    expect(await (await launch(admin)).json()).toEqual({ executionId: 1 });
    await expect.poll(() => ran).toEqual([{ name: "é" }]);
    const page = await fetch(base, { headers: admin });
    expect([page.url, page.headers.get("content-type")]).toEqual([
      `${base}/index.html`,
      expect.stringContaining("text/html"),
    ]);
    expect(await (await fetch(`${base}/`, { headers: admin })).text()).toBe(await page.text());
    expect(await (await fetch(`${base}/api/executions/1/rejects.csv`, { headers: admin })).text()).toMatch(/^step,/);
    expect((await fetch(`${base}/api/overview`, { headers: { ...admin, origin: "https://other.test" } })).status).toBe(
      403,
    );
  },
);

test("a dashboard without a guard of its own is refused, whatever global guards there may be", () => {
  const dashboard = { path: "batch", guards: [] };
  expect(() => BatchwrightModule.forRoot({ repository: "sqlite:unused.db", dashboard })).toThrow(/has no guard/);
});

test("a provider that has no job keeps the application from starting", async () => {
  const { url: repository } = await testDatabase("sqlite");
  const app = await create({
    imports: [BatchwrightModule.forRoot({ repository, jobs: ["EMPTY"] })],
    providers: [{ provide: "EMPTY", useValue: {} }],
  });

  await expect(app.init()).rejects.toThrow(/Provider EMPTY .* has none/);
});
