export type { JobRepository } from "../repository/job-repository.ts";
