import { Input } from "@/ui/Form";

export function NewPassword({ label }: { label: string }) {
  return (
    <Input
      label={label}
      name="password"
      type="password"
      autoComplete="new-password"
      hint="At least 12 characters."
      minLength={12}
      required
    />
  );
}
