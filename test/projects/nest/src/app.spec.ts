import { readFileSync } from "node:fs";
import { Test } from "@nestjs/testing";
import { JobInstanceAlreadyCompleteError, JobLauncher } from "batchwright";
import { AppModule, UserJobs } from "./app.module";
import { Users } from "./users";

test("a job of injected services runs once", async () => {
  const app = await (await Test.createTestingModule({ imports: [AppModule] }).compile()).init();
  await app.get(Users).add(["a@example.com", "b"]);
  const run = () => app.get(JobLauncher).run(app.get(UserJobs).exporting, { file: "tested.csv" });

  await run();

  expect(readFileSync("tested.csv", "utf8")).toBe("id,email\n1,a@example.com\n");
  await expect(run()).rejects.toBeInstanceOf(JobInstanceAlreadyCompleteError);
  await app.close();
}, 120_000);
