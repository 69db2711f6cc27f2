import { Injectable } from "@nestjs/common";
import { InjectRepository } from "@nestjs/typeorm";
import { Column, Entity, MoreThan, PrimaryColumn, Repository } from "typeorm";

@Entity()
export class User {
  @PrimaryColumn() id!: number;
  @Column() email!: string;
}

@Injectable()
export class Users {
  constructor(@InjectRepository(User) private readonly users: Repository<User>) {}

  add(emails: string[]) {
    return this.users.insert(emails.map((email, at) => ({ id: at + 1, email })));
  }

  after(id: number, take: number) {
    return this.users.find({ where: { id: MoreThan(id) }, order: { id: "ASC" }, take });
  }
}
