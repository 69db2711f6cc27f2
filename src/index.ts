export { job } from "./definition/job.ts";
