import { job, step, tasklet, ValidationError } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import { z } from "zod";
import { acceptsMail } from "./mail-service.ts";

const fields = { email: field.text(), name: field.text(), joined: field.date() };

export const importContacts = job("import-contacts", {
  params: z.object({ owner: z.string(), file: z.string() }),
  // Its own code changes nothing outside the transaction, so `batchwright run --dry-run` can try a file out.
  dryRun: true,
  steps: ({ owner, file }) => [
    tasklet("prepare", async ({ tx }) => {
      await tx.sql`create table if not exists contacts (
        owner varchar(64), email varchar(254), name text, joined date, primary key (owner, email))`;
    }),
    step("load", { chunkSize: 100, skip: { limit: 1000 } })
      .read(csvReader(file, { fields }))
      .process(async (contact) => {
        if (!(await acceptsMail(contact.email))) throw new ValidationError("This address takes no mail.");
        return { owner, ...contact };
      })
      .write(tableWriter("contacts", { mode: "upsert", key: ["owner", "email"] })),
  ],
});
