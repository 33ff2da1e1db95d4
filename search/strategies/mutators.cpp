#include "search/strategies/mutators.h"

#include <array>

namespace hone {
namespace {

using Choices = std::vector<Choice>;

int positionOfValue(const Choice& choice) {
  return static_cast<int>(std::ranges::find(choice.options, choice.decision.value) -
                          choice.options.begin());
}

std::vector<Decision> decisionsOf(const Choices& choices) {
  std::vector<Decision> decisions;
  for (const Choice& choice : choices) decisions.push_back(choice.decision);
  return decisions;
}

/// Moves one decision to another option: more often than not, an adjacent one.
int changeOne(Choices& choices, Random& random) {
  constexpr double kAdjacentShare = 0.6;
  const int position = random.below(count(choices));
  Choice& choice = choices[position];
  const int options = count(choice.options);
  const int current = positionOfValue(choice);
  int next = (current + 1 + random.below(options - 1)) % options;
  if (random.chance(kAdjacentShare)) {
    const bool goesUp = current == 0 || (current + 1 < options && random.chance(0.5));
    next = goesUp ? current + 1 : current - 1;
  }
  choice.decision.value = choice.options[next];
  return position;
}

void mutateOne(Choices& choices, Random& random) { changeOne(choices, random); }

/// Some gains need two changes at once, such as a tile and the block around it.
void mutateTwo(Choices& choices, Random& random) {
  changeOne(choices, random);
  changeOne(choices, random);
}

/// Later decisions were made to suit the old value, so let the rules make the next one afresh.
void mutateAndAdapt(Choices& choices, Random& random) {
  const int next = changeOne(choices, random) + 1;
  if (next < count(choices)) choices.erase(choices.begin() + next);
}

void mutateAndRestart(Choices& choices, Random& random) {
  choices.resize(changeOne(choices, random) + 1);
}

/// Drawn uniformly, so one that is listed twice is twice as likely.
constexpr std::array kMutators{mutateOne, mutateOne,      mutateOne,      mutateTwo,
                               mutateTwo, mutateAndAdapt, mutateAndAdapt, mutateAndRestart};

}  // namespace

std::vector<Decision> mutate(const std::vector<Choice>& parent, Random& random) {
  Choices choices = parent;
  kMutators[random.below(count(kMutators))](choices, random);
  // What follows a changed form is drawn afresh, or for a third of the children kept.
  constexpr double kKeptShare = 0.33;
  for (int i = 0; i < count(choices); ++i) {
    const bool isNewForm = choices[i].isForm && !contains(decisionsOf(parent), choices[i].decision);
    if (isNewForm && !random.chance(kKeptShare)) choices.resize(i + 1);
  }
  return decisionsOf(choices);
}

std::vector<Sampler> otherFormsOf(const std::vector<Choice>& choices) {
  std::vector<Sampler> samplers;
  std::vector<Decision> forms;
  for (const Choice& choice : choices) {
    if (!choice.isForm) continue;
    forms.push_back(choice.decision);
    for (const int64_t option : choice.options) {
      forms.back().value = option;
      if (option != choice.decision.value) samplers.emplace_back(forms);
    }
    forms.back() = choice.decision;
  }
  return samplers;
}

std::vector<Sampler> neighboursOf(const std::vector<Choice>& centre) {
  std::vector<Sampler> samplers;
  for (int i = 0; i < count(centre); ++i) {
    for (const int step : {-1, 1}) {
      const int next = positionOfValue(centre[i]) + step;
      if (next < 0 || next >= count(centre[i].options)) continue;
      Choices moved = centre;
      moved[i].decision.value = centre[i].options[next];
      samplers.emplace_back(decisionsOf(moved));
    }
  }
  return samplers;
}

}  // namespace hone
