import type { Settings } from "../../config/settings.js";
import type { Finding } from "../../host/extension.js";
import { findProgram } from "../../platform/programs.js";
import { messageOf } from "../../protocol/errors.js";
import { cloudflareDriver } from "./cloudflare.js";
import type { Driver } from "./driver.js";
import { readSshRelay } from "./settings.js";
import { sshDriver } from "./ssh.js";
import { tailscaleDriver } from "./tailscale.js";

/** It throws if the other settings do not fit the engine. */
export function driverFor(settings: Settings, env: NodeJS.ProcessEnv): Driver {
  const relay = readSshRelay(settings.tunnel ?? "");
  if (relay) return sshDriver(relay, settings.publicUrl as string, env);
  return settings.tunnel === "tailscale" ? tailscaleDriver(settings) : cloudflareDriver(settings, env);
}

export function findEngine({ program, offPath }: Driver): string | undefined {
  return findProgram(program) ?? (offPath && findProgram(offPath));
}

export function diagnose(settings: Settings): Finding {
  const topic = "tunnel";
  try {
    const driver = driverFor(settings, process.env);
    const file = findEngine(driver);
    if (file) return { topic, text: `Its engine is ${file}.` };
    return { topic, text: `${driver.program} is not on the PATH.`, remedy: driver.installation };
  } catch (error) {
    return { topic, text: `It cannot start: ${messageOf(error)}`, remedy: "Change the settings as that says." };
  }
}
