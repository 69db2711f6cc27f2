import { NestFactory } from "@nestjs/core";
import { JobLauncher } from "batchwright";
import { AppModule, UserJobs } from "./app.module";
import { Users } from "./users";

async function main() {
  const app = await NestFactory.createApplicationContext(AppModule);
  await app.get(Users).add(["a@example.com", "b", "c@example.com"]);
  await app.get(JobLauncher).run(app.get(UserJobs).exporting, { file: "users.csv" });
  await app.close();
}

void main();
