import { Injectable, Module } from "@nestjs/common";
import { TypeOrmModule } from "@nestjs/typeorm";
import { job, keysetReader, step, ValidationError } from "batchwright";
import { csvWriter } from "batchwright/files";
import { BatchwrightModule } from "batchwright/nest";
import { User, Users } from "./users";

@Injectable()
export class UserJobs {
  constructor(private readonly users: Users) {}

  readonly exporting = job("export-users", {
    steps: ({ file }) => [
      step("export", { chunkSize: 2, skip: { limit: 1 } })
        .read(keysetReader((after = 0, take) => this.users.after(after, take), { key: ({ id }) => id }))
        .process(({ id, email }) => {
          if (!email.includes("@")) throw new ValidationError("This is no address.");
          return { id, email };
        })
        .write(csvWriter(String(file))),
    ],
  });
}

@Module({
  imports: [
    TypeOrmModule.forRoot({ type: "better-sqlite3", database: ":memory:", entities: [User], synchronize: true }),
    TypeOrmModule.forFeature([User]),
    BatchwrightModule.forRoot({ repository: "sqlite:batchwright.db", jobs: [UserJobs] }),
  ],
  providers: [Users, UserJobs],
})
export class AppModule {}
