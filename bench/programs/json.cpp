// Work for the compiler: templates that instantiate deeply.
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

std::string convert(const std::string &text) {
    auto table = nlohmann::json::parse(text).get<std::map<std::string, std::vector<double>>>();
    auto ordered = nlohmann::ordered_json::from_cbor(nlohmann::ordered_json::to_cbor(table));
    return ordered.dump();
}
