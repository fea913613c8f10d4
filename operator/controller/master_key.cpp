#include "operator/controller/master_key.h"

#include "lib/base/error.h"
#include "lib/rpc/signing.h"
#include "operator/controller/resources.h"

namespace deepscale::op {

std::string load_master_key(kube::Client& client, const std::string& ns) {
  const std::string name = "deepscale-master-key";
  std::optional<Json> secret = client.get(kSecrets, ns, name);
  if (!secret) {
    secret = client.create(kSecrets, ns,
                           {{"apiVersion", "v1"},
                            {"kind", "Secret"},
                            {"metadata", {{"name", name}}},
                            {"immutable", true},
                            {"stringData", {{"key", rpc::random_hex(32)}}}});
  }
  std::string key = text_at(*secret, "data.key");  // still in base64, which makes as good a key
  if (key.size() < 32)
    throw InputError("the Secret " + ns + "/" + name + " holds no key. Delete it to get a new one");
  return key;
}

}  // namespace deepscale::op
